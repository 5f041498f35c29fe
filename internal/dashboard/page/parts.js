// These parts are shared by the views.
import {h} from './dom.js';

export const stages = ['expected', 'booting', 'installed', 'enrolled', 'confirmed', 'bootstrapped', 'ready'];

export const number = (n) => n.toLocaleString('en');
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const firstLine = (text) => text.split('\n')[0];
export const nameOf = (m) => (m.group ? `${m.group} (${m.mac})` : m.mac);

export function duration(ms) {
  const s = Math.floor(ms / 1000);
  if (ms < 1000) return `${Math.max(0, ms)} ms`;
  if (s < 60) return `${(ms / 1000).toFixed(s < 10 ? 1 : 0)} s`;
  if (s < 3600) return `${Math.floor(s / 60)} min ${s % 60} s`;
  if (s < 172800) return `${Math.floor(s / 3600)} h ${Math.floor(s / 60) % 60} min`;
  return `${Math.floor(s / 86400)} days`;
}

// ago uses the server's clock, as a laptop's may differ.
export function ago(time, now) {
  if (!time) return '';
  const s = Math.max(0, Math.floor((Date.parse(now) - Date.parse(time)) / 1000));
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => s >= 2 * size) ?? [1, 's'];
  return `${Math.floor(s / size)} ${unit} ago`;
}

export const machineLink = (m, text = m.group || m.mac) => h('a.name', {href: `#/machines/${m.mac}`}, text);
export const bootstrapLink = (id) => h('a.name', {href: `#/bootstraps/${encodeURIComponent(id)}`}, id);

// A scope is anything that has a bootstrap, or else a profile: a rollout, or a machine.
export const scopeOf = ({bootstrap, profile}) => (bootstrap ? `bootstrap ${bootstrap}` : `profile ${profile}`);
export const rolloutHref = ({bootstrap, profile}) =>
  `#/rollouts/${encodeURIComponent(bootstrap ?? profile)}${bootstrap ? '' : '?profile'}`;
export const rolloutLink = (scope, text = scopeOf(scope)) => h('a.name', {href: rolloutHref(scope)}, text);

export const health = (m) => m.health && badge({up: 'good', unknown: 'idle'}[m.health] ?? 'bad', m.health);

export function tone(m) {
  if (m.problem) return 'bad';
  if (m.unapproved) return 'ask';
  if (m.stage === 'ready') return 'good';
  return stages.indexOf(m.stage) > 0 ? 'busy' : 'idle';
}

// track has a segment for each stage after the first.
export function track(m) {
  const reached = stages.indexOf(m.stage);
  return h('span.track', {class: tone(m)},
    h('span.segments', {'aria-hidden': 'true'},
      stages.slice(1).map((stage, i) => h('i', {class: i < reached && 'lit', title: stage}))),
    h('span.stage', m.stage));
}

export const badge = (kind, text) => h('span.badge', {class: kind}, text);
export const section = (title, ...content) => h('section', {key: title}, h('h2', title), content);
export const empty = (title, ...more) => h('div.empty', h('p', h('strong', title)), more.length > 0 && h('p', more));

// callout shows a sentence. Lines after the first are the end of a log.
export function callout(kind, title, text, ...more) {
  const [sentence, ...log] = text.split('\n');
  return h('div.callout', {class: kind, key: title}, h('p', h('strong', title), ' ', sentence),
    log.length > 0 && h('pre', {tabindex: 0}, log.join('\n')), more);
}

export function table(kind, headings, rows) {
  return h('table', {class: kind, key: kind},
    h('thead', h('tr', headings.map((text) => h('th', {scope: 'col'}, text)))), h('tbody', rows));
}

// facts takes pairs of a name and a value, and leaves out those with no value.
export const facts = (...pairs) => h('dl.facts',
  pairs.filter(([, value]) => value).map(([name, value]) => h('div', {key: name}, h('dt', name), h('dd', value))));
