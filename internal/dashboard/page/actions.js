// The four things that an operator can do here. Each says what will happen, and asks.
import {post, session} from './api.js';
import {h} from './dom.js';
import {count, nameOf} from './parts.js';

function action(label, danger, open) {
  return !session().read_only && h('button', {type: 'button', key: label, class: danger ? 'danger' : 'primary', onclick: open}, `${label}…`);
}

// The dialog keeps what it was opened with, whatever changes behind it. Cancel has the focus.
function ask(title, label, danger, content, act) {
  const dialog = document.getElementById('dialog');
  const failure = h('p.failure', {role: 'alert'});
  const go = h('button', {class: danger ? 'danger solid' : 'primary'}, label);
  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    try {
      await act(new FormData(event.target));
      dialog.close();
    } catch (error) {
      failure.textContent = error.status ? `Refused: ${error.message}.` : 'The server did not answer, so this may or may not have been done. Close this and look.';
      go.disabled = !error.status;
    }
  }
  dialog.replaceChildren(h('form', {onsubmit}, h('h2', {id: 'dialog-title'}, title), content, failure,
    h('div.buttons', h('button', {type: 'button', autofocus: true, onclick: () => dialog.close()}, 'Cancel'), go)));
  dialog.showModal();
}

export const approve = (m) => m.asking && action('Approve', false, () => ask(`Approve ${nameOf(m)}?`, 'Approve', false, [
  h('p', 'The address that you choose gets this machine’s bundles, with any keys in them. Check on its console or in your DHCP leases that it is this machine’s.'),
  m.asking.map((address) => h('label.choice', h('input', {type: 'radio', name: 'address', value: address, required: true, checked: m.asking.length === 1}), h('code', address))),
], (form) => post(`/machines/${m.mac}/approve`, {address: form.get('address')})));

export const reprovision = (m) => action('Reprovision', true, () => ask(`Reprovision ${nameOf(m)}?`, 'Reprovision', true, [
  h('p', `It is ${m.stage}, in attempt ${m.attempt}. Reprovisioning forgets that.`),
  h('ul',
    h('li', 'At its next network boot it is provisioned afresh, and ', h('strong', 'an installer will overwrite its disk'), '.'),
    h('li', 'The system on it now is no longer heard, and its secrets are released again.')),
], () => post(`/machines/${m.mac}/reprovision`, {key: `dashboard, after attempt ${m.attempt}`})));

const path = (b) => `/bootstraps/${encodeURIComponent(b.id)}`;

export const release = (b) => b.holder && action('Release', true, () => ask(`Release the grant of ${b.id}?`, 'Release', true, [
  h('p', `${b.holder.mac} holds it. Releasing it lets another member run the bootstrap.`),
  h('p', 'If the holder is cut off but still working, both will run it: ', h('strong', 'make sure that it is powered off'), '.'),
], () => post(`${path(b)}/release`)));

export const reset = (b) => action('Reset', true, () => ask(`Reset ${b.id}?`, 'Reset', true, [
  h('p', `It ${b.summary}. Resetting forgets that, so `, h('strong', 'it will run again'), '.'),
  h('p', `Its ${count(b.members.length, 'member')} will go back to the gate, and their files be put back as the bundles have them.`),
  h('label.choice', h('input', {type: 'checkbox', name: 'reprovision'}), 'Also reprovision them: an installer will overwrite their disks'),
], (form) => post(`${path(b)}/reset`, {reprovision: form.has('reprovision')})));
