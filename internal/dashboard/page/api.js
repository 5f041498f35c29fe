// This module stores the session, and calls the API with it.

const stored = 'pilotlight-session';

export function session() {
  try {
    return JSON.parse(localStorage.getItem(stored));
  } catch {
    return null;
  }
}

export const forgetSession = () => localStorage.removeItem(stored);

// signOut keeps the session unless the server has ended it, so that a failed sign-out can be retried.
export async function signOut() {
  try {
    await call('DELETE', '/sessions/current');
  } catch (error) {
    if (error.status !== 401) throw error;
  }
  forgetSession();
}

// signIn takes a token, or a link's code.
export async function signIn(secret) {
  localStorage.setItem(stored, JSON.stringify(await call('POST', '/sessions', undefined, secret)));
}

// call throws an error with the status of the server's answer, or none if there was no answer.
async function call(method, path, body, secret = session()?.secret) {
  const headers = {Authorization: `Bearer ${secret}`};
  if (body) headers['Content-Type'] = 'application/json';
  let response, answer;
  try {
    response = await fetch(`api/v1${path}`,
      {method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(method === 'GET' ? 15000 : 30000)});
    answer = response.status === 204 ? null : await response.json();
  } catch {
    throw new Error('the server does not answer');
  }
  if (response.ok) return answer;
  const reasons = answer.errors?.map((fault) => fault.message) ?? [answer.detail];
  throw Object.assign(new Error(reasons.join('; ')), {status: response.status});
}

export const get = (path, query) => call('GET', query ? `${path}?${new URLSearchParams(query)}` : path);
export const post = (path, body) => call('POST', path, body);
