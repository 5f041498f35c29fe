// This module has the routing, the sign-in, and the loop that keeps the page up to date.
import {forgetSession, get, session, signIn, signOut} from './api.js';
import * as attention from './attention.js';
import * as bootstraps from './bootstraps.js';
import {afterEachAction, dismiss, tell} from './dialog.js';
import {h, update} from './dom.js';
import * as fleet from './fleet.js';
import * as machine from './machine.js';
import {count, empty, number} from './parts.js';
import {arrive} from './place.js';
import * as rollouts from './rollouts.js';

const [top, notice, main, dialog] = ['top', 'notice', 'view', 'dialog'].map((id) => document.getElementById(id));

function currentRoute() {
  const [path, query] = location.hash.slice(2).split('?');
  const [tab, id] = path.split('/');
  const page = {machines: id && machine, bootstraps: id ? bootstraps.one : bootstraps.list, attention,
    rollouts: id ? rollouts.one : rollouts.list}[tab] || fleet;
  return {path, page, tab: tab === 'machines' ? '' : tab, id: new URLSearchParams(`id=${id ?? ''}`).get('id'),
    query: new URLSearchParams(query)};
}

let timer, round = 0, shownPath, lastAnswer, arrived;

// Each round is independent, so the next one recovers from any failure. The page polls
// less often if the server is slow or the tab is hidden.
async function refresh() {
  clearTimeout(timer);
  round++;
  const mine = round, route = currentRoute(), began = performance.now();
  if (!session()) return showSignIn();
  const [shared, own] = await Promise.allSettled([
    Promise.all([get('/fleet', route.page === fleet ? fleet.fleetQuery(route) : {limit: 0}), get('/status')]),
    route.page.load?.(route),
  ]);
  if (mine !== round) return;
  const pause = document.hidden ? 10000 : Math.min(10000, Math.max(1000, 8 * (performance.now() - began)));
  timer = setTimeout(refresh, pause);
  const error = shared.reason ?? own.reason;
  if (error?.status === 401) {
    forgetSession();
    return showSignIn('Your session has ended.');
  }
  const unavailable = Boolean(error) && !(error.status < 500);
  document.body.classList.toggle('stale', unavailable);
  const asOf = lastAnswer ? `As of ${lastAnswer}` : 'Nothing to show';
  if (unavailable) return update(notice, h('p.bad', `${asOf}: ${error.message}. Trying again.`));
  lastAnswer = new Date().toLocaleTimeString();
  const data = shared.value && {fleet: shared.value[0], status: shared.value[1], ...own.value};
  if (data) showFrame(data, route);
  show(route, error ? empty(`${error.message}.`, h('a', {href: '#/'}, 'Show all machines'))
    : route.page.view(data, route));
}

function show(route, content) {
  if (route.path !== shownPath) main.replaceChildren();
  update(main, content);
  shownPath = route.path;
  const search = document.getElementById('search');
  if (search && (arrived || search !== document.activeElement)) search.value = route.query.get('search') ?? '';
  arrived?.();
  arrived = null;
}

const brand = () => h('a.brand', {href: '#/'}, h('img', {src: 'page/flame.svg', alt: ''}), 'Pilotlight');

function showFrame({fleet: {counts, newcomers, newest}, status}, route) {
  const errors = status.errors?.length ?? 0;
  const stuck = status.bootstraps.filter((b) => b.problem).length;
  const held = status.rollouts?.filter((r) => r.problem).length ?? 0;
  const going = status.rollouts?.filter((r) => r.state === 'running').length ?? 0;
  const waiting = counts.unapproved + newcomers + errors + stuck + held +
    (status.replicas?.filter((r) => r.problem).length ?? 0);
  const tab = (id, text, n, kind) => h('a', {key: text, href: `#/${id}`, 'aria-current': route.tab === id && 'page'},
    text, n > 0 && h('b.badge', {class: kind}, number(n)));
  update(top, brand(),
    h('nav', {'aria-label': 'Views'}, tab('', 'Machines', counts.problems, 'bad'),
      tab('bootstraps', 'Bootstraps', stuck, 'bad'),
      tab('rollouts', 'Rollouts', held || going, held ? 'bad' : 'busy'),
      tab('attention', 'Attention', waiting, errors + stuck + held ? 'bad' : 'ask')),
    h('span.user', {title: `Pilotlight ${status.version}`}, session().name, session().read_only && ' (read-only)'),
    h('button.plain', {type: 'button', key: 'theme', onclick: switchTheme}, 'Theme'),
    h('button.plain', {type: 'button', key: 'out', onclick: leave}, 'Sign out'));
  update(notice, status.unready && h('p.bad', `Reports are being refused: ${status.unready}.`),
    errors > 0 && route.tab !== 'attention' && h('p.bad',
      `The data directory has ${count(errors, 'error')}, so its last good state is being served. `,
      h('a', {href: '#/attention'}, 'Show')),
    newest && route.id !== newest && h('p.ask', {key: 'newest'}, 'A new machine has no group: ',
      h('a', {href: `#/machines/${newest}`}, newest),
      newcomers > 1 && [', like ', h('a', {href: '#/?only=discovered'}, count(newcomers - 1, 'other'))], '.'));
  document.title = `${counts.problems + waiting > 0 ? `(${counts.problems + waiting}) ` : ''}Pilotlight`;
}

function showSignIn(failure) {
  clearTimeout(timer);
  dialog.close();
  document.body.classList.remove('stale');
  document.title = 'Pilotlight';
  update(top, brand());
  update(notice);
  const onsubmit = (event) => {
    event.preventDefault();
    // A chat or a document may have put quotes round it, or an invisible character in it.
    const token = new FormData(event.target).get('token').replace(/[\s\p{Cf}\p{Quotation_Mark}`]/gu, '');
    if (/^[!-~]+$/.test(token)) enter(token, 'That token is wrong or revoked.');
    else showSignIn('That is not a token, which has only plain letters and digits. Copy it again.');
  };
  show({path: null, query: new URLSearchParams()}, h('form.card.sign-in', {onsubmit}, h('h1', 'Sign in'),
    h('p', 'Run ', h('code', 'pilotlight dashboard'), ' for a link, or paste a token. The first is ',
      h('code', 'admin.token'), ' in the server’s state folder.'),
    h('label', 'Token',
      h('input', {type: 'password', name: 'token', required: true, autocomplete: 'current-password'})),
    h('p.failure', {role: 'alert'}, failure), h('button.primary', 'Sign in')));
  main.querySelector('input').focus();
}

async function enter(secret, ifRefused) {
  try {
    await signIn(secret);
  } catch (error) {
    if (!session()) return showSignIn(error.status === 401 ? ifRefused : `Cannot sign in: ${error.message}.`);
  }
  refresh();
}

async function leave() {
  round++; // so that a request in flight does not report that the session has ended
  clearTimeout(timer);
  try {
    await signOut();
  } catch (error) {
    tell('You are still signed in',
      `The session could not be ended: ${error.message}. Try again, or revoke its token.`);
  }
  refresh();
}

function navigate() {
  const code = location.hash.match(/^#sign-in=(\w+)$/)?.[1];
  if (code) history.replaceState(null, '', '#/');
  arrived = arrive(main);
  dismiss();
  if (!code) return refresh();
  enter(code, 'That link has been used, or has expired.');
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  root.dataset.theme = dark ? 'light' : 'dark';
  localStorage.setItem('pilotlight-theme', root.dataset.theme);
}

// onKey moves the focus: / to the search box, and j and k from row to row.
function onKey(event) {
  if (dialog.open || event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches('input');
  const step = typing ? {ArrowDown: 1}[event.key] : {j: 1, k: -1}[event.key];
  const rows = [...main.querySelectorAll('a.name')];
  const target = step ? rows[rows.indexOf(event.target) + step]
    : !typing && event.key === '/' && document.getElementById('search');
  if (target) {
    event.preventDefault();
    target.focus();
  }
}

document.documentElement.dataset.theme = localStorage.getItem('pilotlight-theme') ?? '';
addEventListener('hashchange', navigate);
addEventListener('amend', refresh);
addEventListener('keydown', onKey);
document.addEventListener('visibilitychange', () => session() && !document.hidden && refresh());
afterEachAction(refresh);
dialog.addEventListener('close', () => session() && refresh());
navigate();
