// These are the operator's actions. Each names the machines that it will affect, and asks for confirmation.
// It sends the basis of the status that its prompt showed, so the server refuses it if that has changed.
import {post, session} from './api.js';
import {ask} from './dialog.js';
import {h, update} from './dom.js';
import {count, nameOf, stages} from './parts.js';

// action returns a button that opens a prompt, or false if the session is read-only.
export function action(label, danger, open) {
  return !session().read_only &&
    h('button', {type: 'button', key: label, class: danger ? 'danger' : 'primary', onclick: open}, `${label}…`);
}

// touched lists every one of the machines, with a grant's holder first so that it is visible without scrolling.
export function touched(machines) {
  if (machines.length === 0) return h('p.sub', 'No machine.');
  const sorted = machines.toSorted((a, b) => !a.holds - !b.holds);
  return h('ul.touched', {tabindex: 0, 'aria-label': count(machines.length, 'machine')}, sorted.map((m) =>
    h('li', nameOf(m), ' ', h('span.minor', m.stage),
      m.holds && h('strong.failure', ` holds the grant of ${m.holds}`))));
}

export const itself = (m) => touched([{...m, holds: m.basis.holds}]);

export const approve = (m) => m.approvable && action('Approve', false, () => (m.tpm ? askAboutTPM : askToApprove)(m));

const askAboutTPM = (m) => ask(`Approve a TPM for ${nameOf(m)}?`, 'Approve', Boolean(m.tpm.pin), [
  itself(m),
  h('p', 'The host that has the TPM which you choose gets this machine’s bundles, with any keys in them.'),
  m.tpm.pin && h('p', 'It takes the place of ', h('code', m.tpm.pin), '. ',
    h('strong', 'Unless you have replaced the TPM or the mainboard, the one below is another host’s.')),
  m.tpm.refused.map(({ek, address}) => h('label.choice',
    h('input', {type: 'radio', name: 'tpm', value: ek, required: true, checked: m.tpm.refused.length === 1}),
    h('span', h('code', ek), ` at ${address}`))),
], (form) => post(`/machines/${m.mac}/approve`, {tpm: form.get('tpm'), seen: m.basis}));

const askToApprove = (m) => ask(`Approve ${nameOf(m)}?`, 'Approve', false, [
  itself(m),
  h('p', 'The address that you choose gets this machine’s bundles, with any keys in them. ' +
    'Check on its console or in your DHCP leases that it is this machine’s.'),
  m.basis.released_to && h('p',
    h('strong', `${m.basis.released_to} ${m.basis.approved ? 'is approved already' : 'has claimed them'}.`),
    ' Choosing another address takes them from it.'),
  m.asking.map((address) => h('label.choice',
    h('input', {type: 'radio', name: 'address', value: address, required: true, checked: m.asking.length === 1}),
    h('code', address))),
], (form) => post(`/machines/${m.mac}/approve`, {address: form.get('address'), seen: m.basis}));

export const reprovision = (m) => action('Reprovision', true, () => askToReprovision(m));

const askToReprovision = (m) => ask(`Reprovision ${nameOf(m)}?`, 'Reprovision', true, [
  itself(m),
  h('p', `This ends attempt ${m.attempt}.`),
  h('ul',
    h('li', 'At its next network boot it is provisioned again, and ',
      h('strong', 'an installer will overwrite its disk'), '.'),
    h('li', 'Reports from its current system are refused, and its secrets are released again.'),
    m.basis.holds &&
      h('li', 'The grant stays with that system, which may still be running the bootstrap, until you release it.')),
  m.power && h('label.choice', h('input', {type: 'checkbox', name: 'power'}), 'Also cut its power now, and start it again'),
], (form) => post(`/machines/${m.mac}/reprovision`, {power: form.has('power'), seen: m.basis}));

export const cancelReprovision = (m) => m.cancellable && action('Undo reprovision', false, () =>
  ask(`Undo the reprovision of ${nameOf(m)}?`, 'Undo', false, [
    itself(m),
    h('p', 'It has not acted on it. It goes back to the attempt that it had, and keeps its system.'),
  ], () => post('/reprovision/cancel', {seen: [m.basis]})));

const stillRunning = (m) => ['up', 'failing'].includes(m.health) && h('p.failure', 'It is still running.');

export const forget = (m) => m.last_seen && action('Forget', true, () => ask(`Forget ${nameOf(m)}?`, 'Forget', true, [
  itself(m), stillRunning(m),
  h('p', 'Its record is removed, and its key is revoked, so ', h('strong', 'its system can never report again'), '.'),
  m.group && h('p', 'As long as a group selects it, it is expected, and would be given its secrets again.'),
], async () => {
  await post(`/machines/${m.mac}/forget`, {seen: m.basis});
  location.hash = '#/';
}));

const hasSystem = (m) => m.installed || stages.indexOf(m.stage) >= stages.indexOf('enrolled');

export const replace = (m) => hasSystem(m) && action('New mainboard', false, () =>
  ask(`Move ${nameOf(m)} to a new mainboard?`, 'Move', true, [
    itself(m), stillRunning(m),
    h('p', 'The new board must have this machine’s disks. It is not installed again. ' +
      'Put its address in the groups too.'),
    m.tpm && h('p', 'Its TPM is accepted in place of the old one.'),
    h('label.choice', 'Its MAC address', h('input', {name: 'with', required: true, autocomplete: 'off'})),
  ], async (form) => {
    const moved = await post(`/machines/${m.mac}/replace`, {with: form.get('with').trim(), seen: m.basis});
    location.hash = `#/machines/${moved.mac}`;
  }));

const path = (b) => `/bootstraps/${encodeURIComponent(b.id)}`;
const staying = (b) => b.members.filter((m) => !m.left);

// A holder may have left the bootstrap, or have been reprovisioned. Its present stage is then not the holder's.
function holder(b) {
  const member = b.members.find((m) => m.mac === b.holder.mac);
  return {mac: b.holder.mac, group: member?.group, holds: b.id,
    stage: member?.holds === b.id ? member.stage : `in attempt ${b.holder.attempt}`};
}

const stopsHolder = (b) =>
  b.holder && h('p', h('strong', `${nameOf(holder(b))} holds the grant`), ', and its run is stopped.');

// named adds the group's name to a doubt, which begins with its member's MAC address.
function named(b, doubt) {
  const member = b.members.find((m) => doubt.startsWith(m.mac));
  return member ? nameOf(member) + doubt.slice(member.mac.length) : doubt;
}

export const release = (b) => (b.holder || b.doubts) && action('Release', true, () => askToRelease(b));

const askToRelease = (b) => ask(`Release the grant of ${b.id}?`, 'Release', true, [
  b.holder && [
    touched([holder(b)]),
    h('p', b.joins ? 'Releasing it stops that join, and lets the next member join.'
      : 'Releasing it stops that run, and lets another member run the bootstrap.'),
    h('p', `If the holder is cut off but still working, ${b.joins ? 'two will join at once' : 'both will run it'}: `,
      h('strong', 'make sure that it is powered off'), '.'),
  ],
  b.doubts && [
    h('p', h('strong', 'It may have run already.'), ' Releasing it lets it run, although:'),
    h('ul.touched', {tabindex: 0}, b.doubts.map((doubt) => h('li', named(b, doubt)))),
  ],
], () => post(`${path(b)}/release`, {seen: b.basis}));

const skippable = (b) => b.defined && !b.skipped && b.state !== 'ready';

export const skip = (b) => skippable(b) && action('Skip', true, () => ask(`Skip ${b.id}?`, 'Skip', true, [
  h('p', `It ${b.summary}.`),
  h('p', 'Skipping records that it has run and is ready elsewhere, so ',
    h('strong', 'what comes after it goes on'), '.'),
  b.runs === 'each' ? h('p', 'No machine is touched: its members still run it, as it runs on each.') : [
    stopsHolder(b),
    h('p', 'It will not run until it is reset. These members pass its gate once their files are confirmed, ' +
      'after its join if it has one:'),
    touched(staying(b)),
  ],
], () => post(`${path(b)}/skip`, {seen: b.basis})));

function resetEffect(b, reprovisioning) {
  if (reprovisioning) {
    return [
      b.holder && h('p', h('strong', `${nameOf(holder(b))} holds the grant`),
        '. A reprovisioned system cannot be told to stop, so power it off.'),
      h('p', 'These machines begin a new attempt, and ', h('strong', 'an installer will overwrite their disks'), ':'),
      touched(staying(b)),
    ];
  }
  return [stopsHolder(b),
    h('p', 'These machines go back to the gate, and their files are put back as the bundles have them:'),
    touched(staying(b).filter((m) => m.at_gate))];
}

export const reset = (b) => action('Reset', true, () => {
  const effect = h('div', {'aria-live': 'polite'}, resetEffect(b, false));
  const onchange = (event) => update(effect, resetEffect(b, event.target.checked));
  ask(`Reset ${b.id}?`, 'Reset', true, [
    h('p', `It ${b.summary}. Resetting forgets that, so `, h('strong', 'it will run again'), '.',
      b.outputs && ' Its outputs are deleted.'),
    h('label.choice', h('input', {type: 'checkbox', name: 'reprovision', onchange}), 'Also reprovision its members'),
    effect,
  ], (form) => post(`${path(b)}/reset`, {reprovision: form.has('reprovision'), seen: b.basis}));
});
