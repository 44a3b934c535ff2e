// Sends requests to the portal. A browser sends the cookie to every port of the host, so each request also
// carries the session's key, which only this origin can read.

const KEY = "rota-key";
export const KEY_HEADER = "x-rota-key";

/** @typedef {{ kind?: string, message: string, hint?: string | null }} Failure */

/** An error that says that the portal refused a request, or did not answer. */
export class Refusal extends Error {
  /** @param {Failure} failure */
  constructor({ kind, message, hint }) {
    super([message, hint].filter(Boolean).join("\n"));
    this.kind = kind;
    /** This is true if asking again may help. */
    this.isTemporary = kind === "unreachable" || kind === "outcome_unknown";
  }
}

/** @returns {string} */
export const key = () => localStorage.getItem(KEY) ?? "";

/** @param {string | null} value */
export function keepKey(value) {
  if (value === null) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, value);
}

/** @returns {Refusal} */
export const noAnswer = () =>
  new Refusal({
    kind: "unreachable",
    message: "Rota is not responding",
    hint: "check your connection, and try again",
  });

/**
 * @param {number} status
 * @param {string} body
 * @returns {Refusal}
 */
export function refusalOf(status, body) {
  if (status === 401)
    location.assign(`/signin?next=${encodeURIComponent(location.pathname + location.search)}`);
  try {
    return new Refusal(JSON.parse(body).error);
  } catch {
    if (status === 413) return new Refusal({ message: "the request is too large for this site's web proxy" });
    // A page is refused with a page, which says why.
    return status === 403
      ? new Refusal({ kind: "denied", message: "this action is not allowed" })
      : noAnswer();
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [fields]
 * @param {string} [idempotencyKey]  a request that repeats this is not carried out again
 * @returns {Promise<string>}
 */
export async function request(method, path, fields, idempotencyKey) {
  const headers = new Headers({ [KEY_HEADER]: key(), "content-type": "application/json" });
  if (idempotencyKey) headers.set("idempotency-key", idempotencyKey);
  let response, body;
  try {
    response = await fetch(path, {
      method,
      headers,
      body: method === "POST" ? JSON.stringify(fields ?? {}) : null,
    });
    body = await response.text();
  } catch {
    throw noAnswer();
  }
  if (response.redirected) throw refusalOf(401, "");
  if (!response.ok) throw refusalOf(response.status, body);
  return body;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [fields]
 * @returns {Promise<Record<string, any>>}
 */
export const call = async (method, path, fields) => JSON.parse(await request(method, path, fields));
