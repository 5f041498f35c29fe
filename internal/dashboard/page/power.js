// This part shows a machine's power, and has the actions of its BMC.
import {action, itself} from './actions.js';
import {get, post} from './api.js';
import {ask} from './dialog.js';
import {h} from './dom.js';
import {ago, facts, nameOf} from './parts.js';

const steps = {queued: 'waits for its turn', cutting: 'is cutting the power', starting: 'is powering it on',
  done: 'is done', failed: 'has failed'};

const bootChoice = (m) => h('label.choice', 'Boot once from', h('select', {name: 'boot'},
  [['', m.installed ? 'its own boot order' : 'what its BMC’s definition says'], ['network', 'the network'],
    ['disk', 'its disk'], ['media', 'virtual media']].map(([value, text]) => h('option', {value}, text))));

function switcher(m, label, kind) {
  const cuts = kind !== 'on';
  return action(label, cuts, () => ask(`${label} ${nameOf(m)}?`, label, cuts, [
    itself(m),
    cuts && h('p', h('strong', 'Its power is cut at once'), ', and its system is not shut down first.'),
    kind !== 'off' && bootChoice(m),
  ], (form) => post(`/machines/${m.mac}/power`, {action: kind, boot: form.get('boot') || undefined, seen: m.basis})));
}

// check stores what the BMC says in the machine's record, where the next refresh finds it.
async function check({currentTarget: button}, bmc) {
  button.disabled = true;
  await get(`/bmcs/${encodeURIComponent(bmc)}/power`).finally(() => button.disabled = false);
}

export function power(m, now) {
  const p = m.power;
  return [
    facts(['BMC', p.bmc], ['Power', p.state ?? 'not known'], ['Known since', ago(p.since, now)],
      ['Latest action', p.action && `power ${p.action}, which ${steps[p.step]}`]),
    h('div.buttons', h('button', {type: 'button', key: 'check', onclick: (event) => check(event, p.bmc)}, 'Ask the BMC'),
      switcher(m, 'Power on', 'on'), switcher(m, 'Power off', 'off'), switcher(m, 'Power-cycle', 'cycle')),
  ];
}
