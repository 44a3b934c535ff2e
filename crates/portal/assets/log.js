// Shows a job's log as it grows, and the job's script.

import { call, Refusal } from "./api.js";
import { pause, the } from "./dom.js";

const EVERY_MILLISECONDS = 1000;
const MAX_CHARACTERS = 400_000;
/** A view that is further behind the log than this skips to the end. */
const MAX_BYTES_BEHIND = 1 << 20;
// eslint-disable-next-line no-control-regex -- these are what it takes out
const ESCAPES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b\x0c\x0e-\x1f]/g;

/**
 * Returns a line as a terminal would leave it, without colour codes, and with a progress bar as last drawn.
 * @param {string} line
 * @returns {string}
 */
const asShown = (line) =>
  line
    .replace(ESCAPES, "")
    .split("\r")
    .findLast((part) => part !== "") ?? "";

/** @param {HTMLElement} part */
export async function followLog(part) {
  const view = the(HTMLPreElement, ".log", part);
  const cut = the(HTMLElement, "[data-cut]", part);
  /** @type {number | null} */
  let next = null;
  /** The whole lines that have been read. */
  let lines = "";
  /** The start of a line that is still being written. */
  let rest = "";
  let errors = false;
  let isOver = false;
  part.addEventListener("change", ({ target }) => {
    errors = target instanceof HTMLInputElement && target.checked;
    next = null;
    isOver = false;
  });

  /** @returns {Promise<boolean>} whether there is more to fetch at once */
  async function fetchMore() {
    const asked = errors;
    const log = await call("GET", `/api/v1/jobs/${part.dataset.log}/log?errors=${errors}&from=${next ?? ""}`);
    if (asked !== errors) return true;
    // The view starts anew when the log is first read, and when a new attempt has emptied the log.
    const isAnew = log.from !== next;
    if (isAnew) {
      lines = "";
      rest = "";
      cut.hidden = log.from === 0;
    }
    const parts = (rest + log.text).split("\n");
    rest = (parts.pop() ?? "").slice(-MAX_CHARACTERS);
    lines += parts.map((line) => `${asShown(line)}\n`).join("");
    if (lines.length > MAX_CHARACTERS) {
      lines = lines.slice(-MAX_CHARACTERS / 2);
      cut.hidden = false;
    }
    if (isAnew || log.text) {
      const isAtEnd = isAnew || view.scrollHeight - view.scrollTop - view.clientHeight < 40;
      view.textContent = lines + asShown(rest);
      if (isAtEnd) view.scrollTop = view.scrollHeight;
    }
    const behind = log.size - log.next;
    next = behind > MAX_BYTES_BEHIND ? null : log.next;
    isOver = log.ended && behind <= 0;
    view.dataset.empty = log.ended ? "The job wrote no output." : "No output yet.";
    return behind > 0 && next !== null && log.text !== "";
  }

  for (;;) {
    try {
      while (!isOver && (await fetchMore()));
    } catch (error) {
      view.dataset.empty = error instanceof Error ? error.message : "";
      isOver = !(error instanceof Refusal && error.isTemporary);
    }
    await pause(EVERY_MILLISECONDS);
  }
}

/** @param {HTMLElement} details */
export function showScript(details) {
  const show = async () => {
    const program = await call("GET", `/api/v1/jobs/${details.dataset.script}/script`).catch((error) => ({
      script: error.message,
      arguments: [],
    }));
    the(HTMLPreElement, "pre", details).textContent = program.script ?? program.arguments.join(" ");
  };
  details.addEventListener("toggle", show, { once: true });
}
