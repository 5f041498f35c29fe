// These views show all the bootstraps, or one with its members.
import {release, reset, skip} from './actions.js';
import {get} from './api.js';
import {h} from './dom.js';
import {ago, badge, bootstrapLink, callout, count, empty, facts, machineLink, section, table, track} from './parts.js';

const shown = 300;
const tones = {waiting: 'idle', running: 'busy', succeeded: 'busy', ready: 'good'};

function meter(b) {
  const share = (n) => ({width: `${Math.min(100, (100 * n) / (b.required || 1))}%`});
  return h('div.meter', {'aria-hidden': 'true'}, h('i.confirmed', {style: share(b.confirmed)}),
    h('i.ready', {style: share(b.ready)}));
}

const more = (all, noun) => all.length > shown && h('p.sub', `And ${count(all.length - shown, `more ${noun}`)}.`);

export const list = {
  view({status}) {
    const all = status.bootstraps.toSorted((a, b) => (a.state === 'ready') - (b.state === 'ready'));
    return [
      h('h1', 'Bootstraps'),
      all.length === 0 && empty('No bootstrap is defined.', 'Write one in ', h('code', 'bootstraps/'),
        ', and name it in the groups of its members.'),
      h('div.cards', {key: 'cards'}, all.slice(0, shown).map((b) => h('div.card', {key: b.id},
        h('div.heading', h('h2', bootstrapLink(b.id)), badge(tones[b.state], b.state)), meter(b),
        h('p.sub', `${b.confirmed} confirmed and ${b.ready} ready, of ${b.required} needed`),
        h('p.clamp', `It ${b.summary}.`)))),
      more(all, 'bootstrap'),
    ];
  },
};

const noMembers = (b) => empty('It has no member.', 'Give groups ', h('code', `bootstrap: ${b.id}`), '.');

function gateBadge(m) {
  if (!m.missing) return badge('good', 'confirmed');
  return badge('ask', m.missing === m.stage ? 'missing' : `missing: ${m.missing}`);
}

export const one = {
  load: async (route) => ({bootstrap: await get(`/bootstraps/${encodeURIComponent(route.id)}/status`)}),
  view({bootstrap: b, fleet}) {
    const runner = (r) => r && [machineLink(b.members.find((m) => m.mac === r.mac) ?? r), `, ${ago(r.at, fleet.now)}`];
    const members = b.members.toSorted((x, y) => !x.missing - !y.missing);
    return [
      h('div.heading', h('h1', b.id, ' ', badge(tones[b.state], b.state)),
        h('div.buttons', release(b), skip(b), reset(b))),
      callout(tones[b.state], b.id, `${b.summary}.`),
      meter(b),
      facts(['Confirmed', `${b.confirmed} of ${b.required}`], ['Ready', `${b.ready} of ${b.required}`],
        ['Runs', {once: 'once, on one member', each: 'on each member'}[b.runs]],
        ['Holder', runner(b.holder)], ['Succeeded on', runner(b.success)]),
      section('Members', members.length === 0 ? noMembers(b) : [
        table('members', ['Machine', 'Stage', 'At the gate'], members.slice(0, shown).map((m) => h('tr', {key: m.mac},
          h('td.who', machineLink(m), h('span.sub', m.mac)), h('td', track(m)),
          h('td.wide', gateBadge(m), ' ', m.left && badge('idle', 'has left'), ' ',
            b.holder?.mac === m.mac && badge('busy', 'holder'), ' ', m.running && badge('busy', 'running'))))),
        more(members, 'member'),
      ]),
    ];
  },
};
