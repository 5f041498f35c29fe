// This module drives the page's only modal dialog.
import {h} from './dom.js';

const dialog = document.getElementById('dialog');

// A request cannot be cancelled once it is sent, so the dialog stays open until its outcome is known.
// A browser lets a second Escape through the cancel event, so the key itself is refused too.
let sending = false;
dialog.addEventListener('cancel', (event) => sending && event.preventDefault());
addEventListener('keydown', (event) => sending && event.key === 'Escape' && event.preventDefault());

// The page shows an action's effect before its dialog closes, or the next prompt would be out of date.
let showEffect;
export const afterEachAction = (refresh) => { showEffect = refresh; };

// dismiss closes a prompt whose page has gone. One that is waiting for its outcome stays, to show it.
export const dismiss = () => sending || dialog.close();

const heading = (title) => h('h2', {id: 'dialog-title'}, title);
const closer = (label) => h('button', {type: 'button', autofocus: true, onclick: () => dialog.close()}, label);

function open(...content) {
  dialog.replaceChildren(...content);
  dialog.showModal();
  dialog.scrollTop = 0; // the focus is on a button at its end
}

// tell shows a failure that has no other place on the page.
export function tell(title, text) {
  open(heading(title), h('p.failure', {role: 'alert'}, text), h('div.buttons', closer('Close')));
}

// Only a 4xx or a 503 says for certain that nothing was done.
function describe(error) {
  if (error.status < 500 || error.status === 503) return `Refused: ${error.message}.`;
  return `This may or may not have been done: ${error.message}. Close this and look.`;
}

// ask opens a prompt whose content stays fixed while the page behind it refreshes. Cancel has the focus.
export function ask(title, label, danger, content, act) {
  const fields = h('fieldset', content), failure = h('p.failure', {role: 'alert'});
  const cancel = closer('Cancel'), go = h('button', {class: danger ? 'danger solid' : 'primary'}, label);
  async function onsubmit(event) {
    event.preventDefault();
    const form = new FormData(event.target);
    sending = true;
    fields.disabled = cancel.disabled = go.disabled = true;
    failure.textContent = '';
    try {
      await act(form);
      await showEffect();
      dialog.close();
    } catch (error) {
      failure.textContent = describe(error);
      // The same prompt may be retried only if the server was unavailable.
      fields.disabled = go.disabled = error.status !== 503;
      cancel.textContent = 'Close';
      cancel.disabled = false;
      cancel.focus();
    } finally {
      sending = false;
    }
  }
  open(h('form', {onsubmit}, heading(title), fields, failure, h('div.buttons', cancel, go)));
}
