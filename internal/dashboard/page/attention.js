// This view shows what needs an operator: stuck bootstraps and rollouts, claims, discovered machines, and faults.
import {get} from './api.js';
import {h} from './dom.js';
import {machines} from './fleet.js';
import {badge, bootstrapLink, callout, count, empty, firstLine, number, rolloutLink, scopeOf, section, table}
  from './parts.js';
import {amend} from './place.js';

const shownFaults = 200;

function showAll(event) {
  event.preventDefault();
  amend('#/attention?all');
}

export async function load() {
  const page = (only) => get('/fleet', {only, limit: 50});
  const [unapproved, discovered] = await Promise.all([page('unapproved'), page('discovered')]);
  return {unapproved, discovered};
}

function some(page, only, none) {
  if (page.matches === 0) return empty(none);
  return [machines(page.items, page.now),
    page.matches > page.items.length && h('p', h('a', {href: `#/?only=${only}`}, `Show all ${number(page.matches)}`))];
}

function fault(f) {
  const where = (f.file ?? (f.kind ? `${f.kind} ${f.id}` : '')) + (f.line ? `:${f.line}` : '');
  return h('tr', h('td', f.warning ? badge('ask', 'warning') : badge('bad', 'error')),
    h('td.mono', where, h('span.sub', f.field)), h('td.wide', f.message));
}

const replica = (r) => h('tr', h('td', r.problem ? badge('bad', 'differs') : badge('good', 'agrees')),
  h('td.mono', r.name, h('span.sub', r.version)), h('td.wide', r.problem ?? (r.self && 'serves this page')));

const stuck = (b) => h('div.callout.bad', {key: b.id}, h('p', bootstrapLink(b.id), ` ${b.problem}.`));

const held = (r) => h('div.callout.bad', {key: scopeOf(r)}, h('p', rolloutLink(r), ` ${firstLine(r.problem)}.`));

export function view({unapproved, discovered, status}, route) {
  const gates = status.bootstraps.filter((b) => b.problem);
  const rollouts = status.rollouts?.filter((r) => r.problem) ?? [];
  const limit = route.query.has('all') ? Infinity : shownFaults;
  const faults = [...status.errors ?? [], ...status.warnings ?? []];
  return [
    h('h1', 'Attention'),
    gates.length > 0 && section('Bootstraps that are failing or stuck', gates.map(stuck)),
    rollouts.length > 0 && section('Rollouts that have stopped or are held up', rollouts.map(held)),
    section('Claims awaiting approval', some(unapproved, 'unapproved', 'No machine is waiting to be approved.')),
    section('Discovered machines', some(discovered, 'discovered', 'Every machine that has asked to boot has a group.')),
    section('Definitions',
      status.errors &&
        callout('bad', 'Not loaded:', `${status.data_path} has errors, so its last good state is being served.`),
      faults.length > 0 ? table('faults', ['Kind', 'Where', 'Fault'], faults.slice(0, limit).map(fault))
        : empty('They have no error and no warning.'),
      faults.length > limit && h('p', `And ${count(faults.length - limit, 'more fault')}. `,
        h('a', {href: '#/attention?all', onclick: showAll}, `Show all ${number(faults.length)}`))),
    status.replicas && section('Replicas', table('faults', ['State', 'Replica', 'Note'], status.replicas.map(replica))),
  ];
}
