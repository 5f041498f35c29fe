// These views show all the bootstraps, or one with its members.
import {release, reset, skip} from './actions.js';
import {get} from './api.js';
import {h} from './dom.js';
import {ago, badge, bootstrapLink, callout, count, empty, facts, firstLine, health, machineLink, number, rolloutHref,
  section, table, track} from './parts.js';
import {when} from './timeline.js';

const shown = 300;
const tones = {waiting: 'idle', running: 'busy', succeeded: 'busy', ready: 'good'};
const tone = (b) => (b.problem ? 'bad' : tones[b.state]);
const failing = (b) => b.members.filter((m) => m.failure);
const stateBadge = (b) => badge(tone(b), !b.problem ? b.state : failing(b).length > 0 ? 'failing' : 'stuck');

// A bootstrap may have more members than it needs, or fewer.
const enlisted = (b) => Math.max(b.confirmed, b.members.filter((m) => !m.left).length);
const size = (b) => Math.max(b.required, enlisted(b));

// meter has a third for the members' files, one for the run, and one for the probe.
function meter(b) {
  const passed = b.members.filter((m) => m.at_gate && ['bootstrapped', 'ready'].includes(m.stage)).length;
  const parts = [b.confirmed, passed, b.ready].map((n) => (b.skipped && !b.problem ? 1 : n / (size(b) || 1)));
  return h('div.meter', {'aria-hidden': 'true', class: tone(b)},
    h('i', {style: {width: `${Math.min(100, (100 * (parts[0] + parts[1] + parts[2])) / 3)}%`}}));
}

const more = (all, noun) => all.length > shown && h('p.sub', `And ${count(all.length - shown, `more ${noun}`)}.`);

export const list = {
  view({status}) {
    const all = status.bootstraps
      .toSorted((a, b) => !a.problem - !b.problem || (a.state === 'ready') - (b.state === 'ready'));
    return [
      h('h1', 'Bootstraps'),
      all.length === 0 && empty('No bootstrap is defined.', 'Write one in ', h('code', 'bootstraps/'),
        ', and name it in the groups of its members.'),
      h('div.cards', {key: 'cards'}, all.slice(0, shown).map((b) => h('div.card', {key: b.id},
        h('div.heading', h('h2', bootstrapLink(b.id)), stateBadge(b)), meter(b),
        b.defined && h('p.sub',
          `${number(b.confirmed)} confirmed and ${number(b.ready)} ready; it needs ${number(b.required)}`),
        h('p', `It ${b.summary}.`)))),
      more(all, 'bootstrap'),
    ];
  },
};

const noMembers = (b) => empty('It has no member.', 'Give groups ', h('code', `bootstrap: ${b.id}`), '.');

function gateBadge(m) {
  if (!m.missing) return badge('good', 'confirmed');
  return badge('ask', m.missing === m.stage ? 'missing' : `missing: ${m.missing}`);
}

const runEvents = ['granted', 'succeeded', 'collected', 'joining', 'joined', 'problem'];

// eventsOf returns the bootstrap's own events, and the runs of the few members that matter most.
async function eventsOf(b) {
  const page = (query) => get('/events', {bootstrap: b.id, latest: true, limit: 100, ...query});
  const own = (await page({own: true})).items;
  const released = own.map((e) => e.kind === 'released' && e.message.match(/taken from (\S+)$/)?.[1]).reverse();
  const busy = [...failing(b), ...b.members.filter((m) => m.running)].map((m) => m.mac);
  const macs = new Set([b.holder?.mac, b.ran?.mac, b.success?.mac, ...released, ...busy].filter(Boolean));
  const runs = await Promise.all([...macs].slice(0, 5).map((machine) => page({machine})));
  return [...own, ...runs.flatMap((run) => run.items).filter((e) => runEvents.includes(e.kind))]
    .toSorted((x, y) => y.seq - x.seq).slice(0, 100);
}

function pastEvents(b, events) {
  if (events.length === 0) return empty('No run of it is on record.');
  const who = (mac) => [machineLink(b.members.find((m) => m.mac === mac) ?? {mac}), ': '];
  return table('history', ['Time', 'Event'], events.map((e, i) =>
    h('tr', {key: `event ${e.seq}`, class: e.kind === 'problem' && 'bad'}, when(e, events[i - 1]),
      h('td.step', e.machine ? who(e.machine) : [badge('ask', e.kind), ' '], firstLine(e.message),
        e.actor && ` (by ${e.actor})`))));
}

// outputs never has a value: a session may not read one.
function outputs(b, now) {
  const tones = {missing: 'idle', stored: 'good', stale: 'idle', wanted: 'busy'};
  const maker = (o) => machineLink(b.members.find((m) => m.mac === o.made_by) ?? {mac: o.made_by});
  return [
    table('outputs', ['Output', 'State', 'Made'], b.outputs.map((o) => h('tr', {key: o.name},
      h('td.mono', o.name), h('td', badge(tones[o.state], o.state)),
      h('td.wide', o.made_by && [maker(o), `, ${ago(o.made_at, now)}`],
        o.max_age && h('span.sub', `It is made anew when it is needed and older than ${o.max_age}.`))))),
    h('p.sub', 'Outputs are secrets. To print one, run ', h('code', `pilotlight bootstrap output ${b.id} NAME`), '.'),
  ];
}

export const one = {
  async load(route) {
    const bootstrap = await get(`/bootstraps/${encodeURIComponent(route.id)}/status`);
    return {bootstrap, events: await eventsOf(bootstrap)};
  },
  view({bootstrap: b, events, fleet}) {
    const replaced = b.holder && !b.members.some((m) => m.holds === b.id);
    const runner = (r) => r && [machineLink(b.members.find((m) => m.mac === r.mac) ?? r), `, ${ago(r.at, fleet.now)}`];
    const members = b.members.toSorted((x, y) => !x.failure - !y.failure || !x.missing - !y.missing);
    return [
      h('div.heading', h('h1', b.id, ' ', stateBadge(b)),
        h('div.buttons', b.defined && h('a.button', {key: 'rollout', href: rolloutHref({bootstrap: b.id})}, 'Rollout'),
          release(b), skip(b), reset(b))),
      callout(tone(b), b.id, `${b.summary}.`),
      meter(b),
      facts(['Members', number(enlisted(b))], ['Needs', b.defined && count(b.required, 'member')],
        ['Confirmed', number(b.confirmed)], ['Ready', number(b.ready)],
        ['Runs', {once: 'once, on one member', each: 'on each member'}[b.runs]],
        ['Up', b.min_ready && `${number(b.up ?? 0)}, and min_ready is ${number(b.min_ready)}`],
        [b.joins ? 'Joining' : 'Holder',
          b.holder && [runner(b.holder), replaced && `, in attempt ${b.holder.attempt}, which has ended`]],
        ['Ran on', runner(b.ran)], ['Succeeded on', runner(b.success)]),
      b.outputs && section('Outputs', outputs(b, fleet.now)),
      section('History', pastEvents(b, events)),
      section('Members', members.length === 0 ? noMembers(b) : [
        table('members', ['Machine', 'Stage', 'At the gate'], members.slice(0, shown).map((m) => h('tr', {key: m.mac},
          h('td.who', machineLink(m), h('span.sub', m.mac)), h('td', track({...m, problem: m.failure})),
          h('td.wide', gateBadge(m), ' ', m.stage === 'ready' && health(m), ' ',
            m.left && badge('idle', 'has left'), ' ',
            b.holder && m.holds === b.id && badge('busy', b.joins ? 'joining' : 'holder'), ' ',
            m.failure ? badge('bad', 'failing') : m.running && badge('busy', 'running'),
            m.failure && h('span.failure', m.failure))))),
        more(members, 'member'),
      ]),
    ];
  },
};
