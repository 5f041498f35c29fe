// This module keeps the reader's place in each entry of the browser's history.

history.scrollRestoration = 'manual';

const places = new Map();
let current;

// arrive must be called after each navigation, before the page changes. It returns a function
// to call once the new view is shown, which goes back to the place, or else to the top.
export function arrive(main) {
  if (current) places.set(current, {top: scrollY, link: document.activeElement?.closest('a.name')?.getAttribute('href')});
  if (!history.state?.entry) history.replaceState({entry: Math.random()}, '');
  const first = !current;
  current = history.state.entry;
  const place = places.get(current);
  return () => {
    const link = [...main.querySelectorAll('a.name')].find((a) => a.getAttribute('href') === place?.link);
    if (!first) (link ?? main).focus({preventScroll: true});
    scrollTo(0, place?.top ?? 0);
  };
}

// amend changes the address without a new entry, and has the page refreshed.
export function amend(hash) {
  history.replaceState(history.state, '', hash);
  dispatchEvent(new Event('amend'));
}
