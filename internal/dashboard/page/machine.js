// This view shows one machine: its stage, its power, its events, its hardware, why it has its group, and its files.
import {approve, cancelReprovision, forget, replace, reprovision} from './actions.js';
import {get} from './api.js';
import {h} from './dom.js';
import {hardware} from './hardware.js';
import {ago, badge, bootstrapLink, callout, count, empty, facts, health, number, rolloutLink, section, table, track}
  from './parts.js';
import {amend} from './place.js';
import {power} from './power.js';
import {timeline} from './timeline.js';

const shownFiles = 200;
const shownLines = 40;

// An explanation renders the machine's configs, so it is cached until something changes or 15 seconds pass.
let explained = {};

export async function load(route) {
  const path = `/machines/${encodeURIComponent(route.id)}`;
  const machine = await get(path);
  const [events, files, log] = await Promise.all([get('/events', {machine: machine.mac, limit: 200, latest: true}),
    get(`${path}/files`), get(`${path}/log`)]);
  const chosen = {profile: route.query.get('profile') ?? '', bootstrap: route.query.get('bootstrap') ?? ''};
  const state = [machine.mac, machine.group, machine.revision, events.next, chosen.profile, chosen.bootstrap,
    Math.floor(Date.now() / 15000)].join();
  if (explained.state !== state) {
    explained = {state, why: await get(`${path}/explain`, {as_seen: true, rivals: 5, ...chosen})};
  }
  return {machine, events: events.items, files: files.items, log, why: explained.why};
}

export function view({machine: m, events, files, log, why, fleet}, route) {
  const toRollout = h('p', rolloutLink(m, m.rollout ? 'It is in its turn' : 'Roll out…'));
  return [
    h('div.heading', h('h1', m.group || m.mac, ' ', track(m), health(m)),
      h('div.buttons', approve(m), cancelReprovision(m), replace(m), forget(m),
        m.stage !== 'discovered' && reprovision(m))),
    m.problem && callout('bad', 'Problem:', m.problem),
    m.waiting && !why.suggestion && callout(m.unapproved ? 'ask' : 'idle', 'Waiting:', m.waiting),
    m.behind && callout('ask', 'Behind:',
      'its bundles have changed, and it keeps its files until a rollout', toRollout),
    m.outdated && callout('ask', 'Outdated:',
      `its ${m.outdated_by.join(' and ')} changed after it was provisioned, and it keeps its system`, toRollout),
    facts(['MAC', m.mac], ['Hostname', m.hostname], ['Address', m.address], ['Seen', ago(m.last_seen, fleet.now)],
      ['Attempt', m.attempt], ['Profile', m.profile], ['Bootstrap', m.bootstrap && bootstrapLink(m.bootstrap)],
      ['System', m.os], ['Kernel', m.kernel], ['Agent', m.old_agent && 'another version’s'],
      ['Firmware', m.firmware], ['Serial', m.serial], ['Disk', m.installed && 'installed'],
      ['Secrets released to', m.released_to], ['UUID', m.uuid]),
    why.suggestion && section('Give it a group', newGroup(why, route)),
    m.power && section('Power', power(m, fleet.now)),
    m.tpm && section('TPM', tpm(m.tpm)),
    section('Timeline', timeline(m, events, fleet.now)),
    log.lines.length > 0 && section('Log', logEnd(m, log)),
    m.hardware && section('Hardware', hardware(m)),
    section('Why this group', explanation(why)),
    m.group && section('Files', fileList(m, files)),
  ];
}

function tpm({pin, pinned_by: by, proved}) {
  if (!pin) return empty('The first TPM that it proves will be pinned.');
  const pinner = {group: 'its group', proof: 'its first proof', operator: 'an operator'}[by];
  return h('div.card', h('p', h('code', pin)),
    h('p.sub', `It was pinned by ${pinner}, and ${proved === pin ? 'has' : 'has not'} been proved in this attempt. `,
      by !== 'group' && ['To keep it even if the records are lost, write it in the group as ', h('code', 'tpm.ek'), '.']));
}

function logEnd(m, {attempt, lines}) {
  const line = ({time, text}) => `${new Date(time).toLocaleTimeString('en-GB')}  ${text}`;
  return [
    attempt !== m.attempt && h('p.sub', `This is from attempt ${attempt}, which has ended.`),
    h('pre', {tabindex: 0}, lines.slice(-shownLines).map(line).join('\n')),
    lines.length > shownLines && h('p.sub', 'For earlier lines, run ', h('code', `pilotlight logs ${m.mac}`), '.'),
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
    why.source && h('p.sub', `It comes from ${why.source}.`),
    why.disk && h('p.sub', 'Its install erases the disk that matches ', h('code', why.disk), '.'),
    [...why.problems ?? [], ...why.notes ?? []].map((text) => h('p.sub', text)),
    why.rivals.length > 0 && h('details', h('summary', 'The closest of the other groups'),
      h('ul', why.rivals.map((rival) => h('li', h('strong', rival.group), ' ', rival.reason)))));
}

// newGroup lets the operator choose, and shows the group that the server writes for that choice.
function newGroup({suggestion, choices}, route) {
  const chosen = Object.fromEntries(route.query);
  const choose = (changes) => amend(`#/${route.path}?${new URLSearchParams({...chosen, ...changes})}`);
  const usual = (id) => choices.profiles.find((p) => p.id === id)?.bootstrap ?? '';
  // Each profile has a list of bootstraps of its own, as a list that the reader has touched ignores its selected attribute.
  const select = (key, label, value, none, options, onchange) => h('label', {key}, label,
    h('select', {onchange: (event) => onchange(event.target.value)},
      [['', none], ...options].map(([id, text]) => h('option', {value: id, selected: id === value}, text))));
  return h('div.card',
    h('div.choices',
      select('profile', 'Profile', chosen.profile, 'Choose…',
        choices.profiles.map((p) => [p.id, p.installs ? `${p.id} (writes its disk)` : p.id]),
        (profile) => choose({profile, bootstrap: usual(profile)})),
      chosen.profile && choices.bootstraps?.length > 0 &&
        select(`for ${chosen.profile}`, 'Bootstrap', chosen.bootstrap, 'None',
          choices.bootstraps.map((id) => [id, id]), (bootstrap) => choose({bootstrap}))),
    h('pre', {tabindex: 0}, suggestion));
}

function fileList(m, files) {
  if (files.length === 0) return empty('It has no bundle, so there is nothing to measure.');
  const having = (state) => files.filter((file) => file.state === state);
  const ordered = ['differs', 'unknown', 'matches'].flatMap(having);
  const states = {matches: ['good', 'matches'], differs: ['bad', 'differs'], unknown: ['idle', 'not measured']};
  const revision = `revision ${m.revision?.slice(0, 12)}`;
  return [
    h('p.sub', having('unknown').length === files.length
      ? `It has not measured the ${count(files.length, 'path')} of ${revision}.`
      : `${number(files.length - (m.differing ?? 0))} of ${count(files.length, 'path')} ` +
        `matched ${revision} when it last measured.`),
    table('files', ['Path', 'State', 'Expected', 'Measured'], ordered.slice(0, shownFiles).map((file) =>
      h('tr', {key: file.path}, h('td.mono', file.path), h('td', badge(...states[file.state])),
        h('td.mono.wide', {'data-label': 'expected'}, file.want),
        h('td.mono.wide', {'data-label': 'measured'}, file.found, file.reason && h('span.failure', file.reason))))),
    ordered.length > shownFiles && h('p.sub', `And ${count(ordered.length - shownFiles, 'more path')}.`),
  ];
}
