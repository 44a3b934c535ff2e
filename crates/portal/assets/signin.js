// Does the browser's part of signing in and out.

import { call, keepKey, Refusal } from "./api.js";
import { showProblem } from "./messages.js";

const DESTINATION = "rota-destination";
/** Only the tab that began a sign-in at the provider can finish it. */
const BINDING = "rota-binding";

export function rememberDestination() {
  sessionStorage.setItem(DESTINATION, new URLSearchParams(location.search).get("next") ?? "/");
}

/** @param {string} key */
export function enter(key) {
  keepKey(key);
  const next = sessionStorage.getItem(DESTINATION) ?? "/";
  sessionStorage.removeItem(DESTINATION);
  // Anyone can make a link with that destination, so it is only ever used as a path of the portal's.
  location.replace(location.origin + (next.startsWith("/") ? next : "/"));
}

export function leave() {
  keepKey(null);
  location.assign("/signin");
}

/**
 * @param {string} url
 * @param {string} binding
 */
export function visitProvider(url, binding) {
  sessionStorage.setItem(BINDING, binding);
  if (location.pathname === "/account") sessionStorage.setItem(DESTINATION, "/account");
  location.assign(url);
}

/**
 * Finishes signing in with the key that a link's page holds, or else with what the provider sent back.
 * @param {HTMLElement} part
 */
export async function finishSignIn(part) {
  if (part.dataset.finish) return enter(part.dataset.finish);
  const {
    state,
    code,
    error,
    error_description: reason,
  } = Object.fromEntries(new URLSearchParams(location.search));
  try {
    if (error)
      throw new Refusal({ message: "the identity provider did not sign you in", hint: reason ?? error });
    const binding = sessionStorage.getItem(BINDING);
    const { key, url } = await call("POST", "/api/v1/session/oidc/finish", { state, code, binding });
    if (url) location.replace(url);
    else enter(key);
  } catch (problem) {
    showProblem(part, problem);
  }
}
