// These views show the latest rollout of each bootstrap and profile, or one with its machines.
import {action, touched} from './actions.js';
import {get, post, session} from './api.js';
import {ask, tell} from './dialog.js';
import {h} from './dom.js';
import {ago, badge, callout, count, empty, facts, firstLine, machineLink, nameOf, number, rolloutLink, scopeOf, section,
  table} from './parts.js';

const shown = 300;
const tones = {running: 'busy', paused: 'ask', stopped: 'bad', done: 'good', cancelled: 'idle'};
const tone = (r) => (r.problem ? 'bad' : tones[r.state]);
const stateBadge = (r) => badge(tone(r), r.problem && r.state === 'running' ? 'held up' : r.state);
const isOpen = (r) => ['running', 'paused', 'stopped'].includes(r?.state);
const path = (scope) =>
  `/rollouts/${scope.profile ? 'profile' : 'bootstrap'}/${encodeURIComponent(scope.profile ?? scope.bootstrap)}`;

const meter = (r) => h('div.meter', {'aria-hidden': 'true', class: tone(r)},
  h('i', {style: {width: `${(100 * r.updated) / r.total}%`}}));

export const list = {
  view({status, fleet: {counts}}) {
    const all = (status.rollouts ?? []).toSorted((a, b) => !a.problem - !b.problem || isOpen(b) - isOpen(a));
    const needing = (only) => h('a', {href: `#/?only=${only}`}, `${number(counts[only])} ${only}`);
    return [
      h('h1', 'Rollouts'),
      h('p', 'Machines: ', needing('behind'), ' and ', needing('outdated'),
        '. Start a rollout from the page of such a machine, or of its bootstrap.'),
      all.length === 0 && empty('There has been no rollout.'),
      h('div.cards', {key: 'cards'}, all.slice(0, shown).map((r) => h('div.card', {key: scopeOf(r)},
        h('div.heading', h('h2', rolloutLink(r)), stateBadge(r)), meter(r), h('p', `It ${r.summary}.`)))),
    ];
  },
};

const changeName = (c) => `bundle ${c.bundle}${c.variant ? ` (${c.variant + 1})` : ''}`;
const outdated = {boot: 'its kernel, images or arguments', config: 'its config'};

// preview names every machine and every path. The server sends no contents.
function preview(plan) {
  const about = (m) => [...(m.changes ?? []).map((i) => changeName(plan.changes[i])),
    ...(m.outdated ?? []).map((what) => outdated[what]), m.new_agent && 'a new agent', m.note]
    .filter(Boolean).join(', ');
  const runs = (c) => [c.script && 'its script runs', c.on_change ? 'its on_change runs' : 'it has no on_change'];
  return [
    h('p', `It takes ${count(plan.total, 'machine')}, with at most ${plan.max_unavailable} down at once. `,
      plan.reprovision &&
        ['Each is drained and rebooted, or power-cycled if it has a BMC, and ',
          h('strong', 'an installer will overwrite its disk'), '.']),
    touched(plan.machines.map((m) => ({...m, stage: about(m)}))),
    plan.changes && h('ul.touched', {tabindex: 0, 'aria-label': 'Paths'}, plan.changes.map((c) => h('li',
      h('strong', changeName(c)), `: ${runs(c).filter(Boolean).join(', and ')}`,
      (c.paths ?? []).map((p) => h('div', h('span.minor', p.change), ' ', h('code', p.path)))))),
    plan.left_out && h('ul.touched', {tabindex: 0, 'aria-label': 'Left out'},
      plan.left_out.map((m) => h('li', h('strong', 'Left out: '), `${nameOf(m)}: ${m.note}.`))),
    plan.down?.map((text) => h('p.failure', `${text}, and counts as unavailable already.`)),
    plan.warnings?.map((text) => h('p.failure', `Warning: ${text}.`)),
  ];
}

async function askToStart(scope, reprovision) {
  const input = document.getElementById('at-once');
  if (!input.reportValidity()) return;
  const options = {...scope, reprovision, max_unavailable: input.valueAsNumber}, page = location.hash;
  const plan = await post('/rollouts', {...options, dry_run: true}).catch((error) => ({refusal: error.message}));
  if (page !== location.hash) return;
  if (plan.refusal) return tell('It cannot start', `${plan.refusal}.`);
  if (plan.total === 0) {
    return tell('There is no machine to take', plan.left_out?.map((m) => `${nameOf(m)}: ${m.note}.`).join(' ') ??
      `No machine of ${scopeOf(scope)} is ${reprovision ? 'outdated' : 'behind'}.`);
  }
  ask(`Roll out to ${scopeOf(scope)}?`, reprovision ? 'Reprovision' : 'Start', reprovision, preview(plan),
    () => post('/rollouts', {...options, seen: plan.basis}));
}

const starters = (scope) => !session().read_only && section('A new rollout', h('div.card', h('div.choices',
  h('label', 'Down at once', h('input', {type: 'number', id: 'at-once', min: 1, value: 1, required: true})),
  action('Roll out files', false, () => askToStart(scope, false)),
  action('Reprovision outdated', true, () => askToStart(scope, true)))));

function steering(r) {
  const left = () => touched(r.machines.filter((m) => ['pending', 'in-turn'].includes(m.progress))
    .map((m) => ({...m, stage: m.progress})));
  const steer = (verb, label, danger, text) => action(label, danger, () => ask(`${label}: ${scopeOf(r)}?`,
    label, danger, [h('p', text), left()], () => post(`${path(r)}/${verb}`, {number: r.number})));
  const finishes = 'A machine that is in its turn finishes it.';
  return isOpen(r) && [
    r.state === 'running' ? steer('pause', 'Pause', false, `No further turn begins. ${finishes}`)
      : steer('resume', 'Resume', r.reprovision, r.reprovision
        ? 'It goes on to reprovision these machines, and an installer will overwrite their disks:'
        : 'It goes on with the files that it began with, even if the bundles have changed since:'),
    steer('cancel', 'End the rollout', true, `The machines that are pending are left as they are. ${finishes}`),
  ];
}

function machines(r) {
  const progress = {'pending': 'idle', 'in-turn': 'busy', 'updated': 'good', 'skipped': 'ask'};
  const all = [...r.left_out ?? [], ...r.machines]
    .toSorted((a, b) => (b.progress === 'in-turn') - (a.progress === 'in-turn'));
  return [
    table('members', ['Machine', 'Progress', 'Note'], all.slice(0, shown).map((m) => h('tr', {key: m.mac},
      h('td.who', machineLink(m), h('span.sub', m.mac)), h('td', badge(progress[m.progress], m.progress)),
      h('td.wide', m.note && firstLine(m.note))))),
    all.length > shown && h('p.sub', `And ${count(all.length - shown, 'more machine')}.`),
  ];
}

export const one = {
  async load(route) {
    const scope = route.query.has('profile') ? {profile: route.id} : {bootstrap: route.id};
    const none = (error) => (error.status === 404 ? null : Promise.reject(error));
    return {scope, rollout: await get(path(scope)).catch(none)};
  },
  view({scope, rollout: r, fleet}) {
    return [
      h('div.heading', h('h1', `Rollout to ${scopeOf(scope)}`, r && stateBadge(r)), h('div.buttons', steering(r))),
      !r ? empty('There has been none.') : [
        callout(tone(r), 'It', r.problem ?? `${r.summary}.`), meter(r),
        facts(['Updated', `${number(r.updated)} of ${number(r.total)}`], ['Down at once', r.max_unavailable],
          ['Changes', r.reprovision ? 'the whole system' : 'files'],
          ['Started', `${ago(r.started, fleet.now)}${r.actor ? ` by ${r.actor}` : ''}`]),
        section('Machines', machines(r)),
      ],
      (!isOpen(r) || r.state === 'stopped') && starters(scope),
    ];
  },
};
