// The page's one modal dialog.
import {h} from './dom.js';

const dialog = document.getElementById('dialog');

// tell shows a failure that has no other place on the page.
export function tell(title, text) {
  dialog.replaceChildren(h('h2', {id: 'dialog-title'}, title), h('p.failure', {role: 'alert'}, text),
    h('div.buttons', h('button', {type: 'button', autofocus: true, onclick: () => dialog.close()}, 'Close')));
  dialog.showModal();
}
