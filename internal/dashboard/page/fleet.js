// This view lists every machine, a page at a time. The server searches and sorts.
import {approve} from './actions.js';
import {h} from './dom.js';
import {ago, badge, count, empty, firstLine, health, machineLink, number, stages, table, tone, track} from './parts.js';
import {amend} from './place.js';

const pageSize = 100;

const offsetOf = (route) => Math.max(0, parseInt(route.query.get('offset'), 10) || 0);

export const fleetQuery = (route) => ({search: route.query.get('search') ?? '', only: route.query.get('only') ?? '',
  offset: offsetOf(route), limit: pageSize});

function link(route, changes) {
  const query = Object.entries({...Object.fromEntries(route.query), offset: '', ...changes});
  return `#/?${new URLSearchParams(query.filter(([, value]) => value))}`;
}

export function view({fleet}, route) {
  const {counts} = fleet;
  if (counts.total === 0) {
    return [h('h1', 'Machines'), empty('No machine yet.',
      'One appears here as soon as a group names it or it asks to boot. If one should have asked, run ',
      h('code', 'pilotlight doctor'), '.')];
  }
  const declared = counts.total - (counts.stages.discovered ?? 0);
  const title = declared > 0 ? `${number(counts.stages.ready ?? 0)} of ${count(declared, 'machine')} ready`
    : `${count(counts.total, 'machine')} with no group`;
  // The matches may have become fewer since the reader turned to this page.
  const lastPage = Math.max(0, Math.ceil(fleet.matches / pageSize) - 1) * pageSize;
  const beyond = fleet.items.length === 0 && offsetOf(route) > lastPage;
  if (beyond) amend(link(route, {offset: lastPage}));
  return [
    h('div.heading', h('h1', title),
      h('input', {type: 'search', id: 'search', key: 'search', 'aria-label': 'Search the machines',
        placeholder: 'Search name, MAC, address, problem   /', maxlength: 200, value: route.query.get('search'),
        oninput: (event) => amend(link(route, {search: event.target.value}))})),
    h('div.spread', {'aria-hidden': 'true'},
      [...stages].reverse().map((stage) => h('i', {class: stage, style: {flexGrow: counts.stages[stage] ?? 0}}))),
    filters(counts, route),
    fleet.items.length > 0 ? machines(fleet.items, fleet.now)
      : !(beyond && fleet.matches) && empty('No machine matches.', h('a', {href: '#/'}, 'Show them all')),
    !beyond && pages(fleet, route),
  ];
}

function filters(counts, route) {
  const chosen = route.query.get('only') ?? '';
  const all = [['', counts.total], ['problems', counts.problems], ['unapproved', counts.unapproved],
    ['silent', counts.health.silent], ['failing', counts.health.failing], ['behind', counts.behind],
    ['outdated', counts.outdated], ...[...stages, 'discovered'].map((stage) => [stage, counts.stages[stage]])];
  return h('nav.filters', {'aria-label': 'Filters'}, all.filter(([only, n]) => n || only === chosen).map(([only, n]) =>
    h('a', {key: only || 'all', class: only, href: link(route, {only}), 'aria-current': only === chosen && 'true'},
      only || 'all', ' ', h('b', number(n ?? 0)))));
}

const note = (m) => [m.rollout && badge('busy', 'in its turn'), m.behind && badge('ask', 'behind'),
  m.outdated && badge('ask', 'outdated'), firstLine(m.problem ?? m.waiting ?? '')]
  .filter(Boolean).map((part) => [part, ' ']);

// marks tells a machine from its neighbours. One with no group has only what it has said of itself.
const marks = (m) => (m.group ? [m.mac, m.hostname !== m.group && m.hostname, m.os]
  : [m.hostname, m.serial && `serial ${m.serial}`, m.firmware]);

export function machines(items, now) {
  return table('machines', ['Machine', 'Stage', 'Health', 'Address', 'Seen', 'Note'], items.map((m) =>
    h('tr', {key: m.mac, class: `${tone(m)} ${m.group ? '' : 'nameless'}`, 'data-mac': m.mac},
      h('td.who', machineLink(m), h('span.sub', marks(m).filter(Boolean).join(' · '))),
      h('td', track(m)),
      h('td', (m.health !== 'unknown' || m.stage === 'ready') && health(m)),
      h('td.mono.minor', m.address),
      h('td.minor.seen', ago(m.last_seen, now)),
      h('td.note', h('div', h('span.text', note(m)), m.unapproved && approve(m))))));
}

function pages(fleet, route) {
  const offset = offsetOf(route);
  return (fleet.matches > pageSize || offset > 0) && h('nav.pages', {key: 'pages', 'aria-label': 'Pages'},
    offset > 0 &&
      h('a.button', {key: 'previous', href: link(route, {offset: Math.max(0, offset - pageSize)})}, 'Previous'),
    h('span', `${number(offset + 1)} to ${number(offset + fleet.items.length)} of ${number(fleet.matches)}`),
    offset + pageSize < fleet.matches &&
      h('a.button', {key: 'next', href: link(route, {offset: offset + pageSize})}, 'Next'));
}
