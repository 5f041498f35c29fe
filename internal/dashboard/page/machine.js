// This view shows one machine: its stage, its events, why it has its group, and its files.
import {approve, reprovision} from './actions.js';
import {get} from './api.js';
import {h} from './dom.js';
import {ago, badge, bootstrapLink, callout, count, empty, facts, section, table, track} from './parts.js';
import {timeline} from './timeline.js';

const shownFiles = 200;

// An explanation renders the machine's configs, so it is cached until something changes or 15 seconds pass.
let explained = {};

export async function load(route) {
  const path = `/machines/${encodeURIComponent(route.id)}`;
  const machine = await get(path);
  const [events, files] = await Promise.all([get('/events', {machine: machine.mac, limit: 200, latest: true}),
    get(`${path}/files`)]);
  const state = [machine.mac, machine.group, machine.revision, events.next, Math.floor(Date.now() / 15000)].join();
  if (explained.state !== state) explained = {state, why: await get(`${path}/explain`, {as_seen: true, rivals: 5})};
  return {machine, events: events.items, files: files.items, why: explained.why};
}

export function view({machine: m, events, files, why, fleet}) {
  return [
    h('div.heading', h('h1', m.group || m.mac, ' ', track(m)),
      h('div.buttons', approve(m), m.stage !== 'discovered' && reprovision(m))),
    m.problem && callout('bad', 'Problem:', m.problem),
    m.waiting && callout(m.unapproved ? 'ask' : 'idle', 'Waiting:', m.waiting),
    m.behind && callout('idle', 'Behind:',
      'its bundles have changed since it was bootstrapped, and its files are left as they are'),
    facts(['MAC', m.mac], ['Hostname', m.hostname], ['Address', m.address], ['Seen', ago(m.last_seen, fleet.now)],
      ['Attempt', m.attempt], ['Profile', m.profile], ['Bootstrap', m.bootstrap && bootstrapLink(m.bootstrap)],
      ['Firmware', m.firmware], ['Disk', m.installed && 'installed'],
      ['Secrets released to', m.released_to], ['UUID', m.uuid]),
    section('Timeline', timeline(m, events, fleet.now)),
    section('Why this group', explanation(why)),
    section('Files', fileList(m, files)),
  ];
}

const labels = (all, marked = {}) => h('span.labels',
  Object.entries(all).map(([key, value]) => h('code', {class: key in marked && 'marked'}, `${key}=${value}`)));

function explanation(why) {
  const selects = Object.keys(why.selector ?? {}).length > 0;
  return h('div.card',
    h('p', !why.group ? 'No group matches its labels.' : ['Group ', h('strong', why.group),
      selects ? ' selects it by the marked labels.' : ' has no selector, so it takes what no other group does.']),
    h('p', labels(why.labels, why.selector)),
    [...why.problems ?? [], ...why.notes ?? []].map((text) => h('p.sub', text)),
    why.suggestion && h('pre', {tabindex: 0}, why.suggestion),
    why.rivals.length > 0 && h('details', h('summary', 'The closest of the other groups'),
      h('ul', why.rivals.map((rival) => h('li', h('strong', rival.group), ' ', rival.reason)))));
}

function fileList(m, files) {
  if (files.length === 0) return empty('It has no bundle, so there is nothing to measure.');
  const having = (state) => files.filter((file) => file.state === state);
  const ordered = ['differs', 'unknown', 'matches'].flatMap(having);
  const states = {matches: ['good', 'matches'], differs: ['bad', 'differs'], unknown: ['idle', 'not measured']};
  return [
    h('p.sub', `${having('matches').length} of ${count(files.length, 'path')} ` +
      `matched revision ${m.revision?.slice(0, 12)} when it last measured.`),
    table('files', ['Path', 'State', 'Expected', 'Measured'], ordered.slice(0, shownFiles).map((file) =>
      h('tr', {key: file.path}, h('td.mono', file.path), h('td', badge(...states[file.state])),
        h('td.mono.wide', {'data-label': 'expected'}, file.want),
        h('td.mono.wide', {'data-label': 'measured'}, file.found, file.reason && h('span.failure', file.reason))))),
    ordered.length > shownFiles && h('p.sub', `And ${count(ordered.length - shownFiles, 'more path')}.`),
  ];
}
