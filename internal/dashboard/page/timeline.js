// The timeline shows a machine's events as a waterfall: each bar is the time since the step before.
import {h} from './dom.js';
import {badge, duration, empty, firstLine, table} from './parts.js';

export function timeline(m, events, now) {
  const of = (attempt) => events.filter((e) => e.attempt === attempt);
  const earlier = [...new Set(events.map((e) => e.attempt))].filter((attempt) => attempt !== m.attempt).reverse();
  const going = m.stage !== 'ready' && m.stage !== 'discovered';
  return [
    of(m.attempt).length > 0 ? waterfall(of(m.attempt), going && now)
      : empty('Nothing has happened yet.', 'Power it on, set to boot from the network.'),
    earlier.map((attempt) =>
      h('details', {key: `attempt ${attempt}`}, h('summary', `Attempt ${attempt}`), waterfall(of(attempt)))),
  ];
}

const dayOf = (e) => e && new Date(e.time).toLocaleDateString('en-CA'); // 2026-12-30

// when has the date too, unless the event before has the same.
export const when = (e, before) => h('td.when', h('time', {datetime: e.time},
  dayOf(e) !== dayOf(before) && h('span.day', dayOf(e), ' '), new Date(e.time).toLocaleTimeString('en-GB')));

// If now is given, the step in progress gets its own bar. That bar is left out of the scale, or a
// long wait would shrink the rest to nothing.
function waterfall(events, now) {
  const times = events.map((e) => Date.parse(e.time));
  const first = times[0], last = times.at(-1), room = now ? 85 : 100;
  const place = (time) => (room * (time - first)) / Math.max(1, last - first);
  const bar = (kind, from, to) => h('td.lane', h('div',
    h('i', {class: kind, style: {marginLeft: `${Math.min(from, 99)}%`, width: `${Math.max(0, to - from)}%`}})));
  const rows = events.map((e, i) => h('tr', {key: `event ${e.seq}`, class: e.kind === 'problem' && 'bad'},
    when(e, events[i - 1]),
    h('td.step', e.stage && badge(e.stage === 'ready' ? 'good' : 'busy', e.stage), ' ',
      e.message !== e.stage && firstLine(e.message), e.actor && ` (by ${e.actor})`),
    h('td.took', i > 0 && duration(times[i] - times[i - 1])),
    bar('done', place(times[Math.max(0, i - 1)]), place(times[i]))));
  const end = now
    ? h('tr', {key: 'end'}, h('td.when', 'now'), h('td.step.minor', 'since the last step'),
      h('td.took', duration(Date.parse(now) - last)), bar('pending', place(last), place(last) + 15))
    : h('tr', {key: 'end'}, h('td.when'), h('td.step.minor', 'in all'), h('td.took', duration(last - first)),
      h('td.lane'));
  return table('timeline', ['Time', 'Step', 'Took', ''], [rows, end]);
}
