// Shows one of the visitor's files, and lets a text be edited.
//
// A file never becomes a page of the portal's. Text is the value of a text area. A picture is an image with a
// data: address, which has no origin and in which even an SVG runs no script.

import { call, key, KEY_HEADER, noAnswer, Refusal, refusalOf } from "./api.js";
import { each, make, the } from "./dom.js";
import { SENT } from "./forms.js";
import { prose } from "./messages.js";

const MAX_PICTURE_BYTES = 20 << 20;
const PICTURE_TYPES = new Map([
  ...["png", "jpeg", "gif", "webp", "avif", "bmp"].map(
    (ending) => /** @type {const} */ ([ending, `image/${ending}`]),
  ),
  ["jpg", "image/jpeg"],
  ["svg", "image/svg+xml"],
]);

/**
 * @param {HTMLElement} part
 * @param {string} type
 */
async function showPicture(part, type) {
  const { viewer: path = "", in: folder = "", name = "" } = part.dataset;
  const { entries } = await call("GET", `/api/v1/files?${new URLSearchParams({ path: folder, name })}`);
  if (entries[0]?.bytes > MAX_PICTURE_BYTES)
    throw new Refusal({
      message: "the image is larger than the limit of 20M",
      hint: "download it instead",
    });
  const address = `/api/v1/files/content?${new URLSearchParams({ path })}`;
  const response = await fetch(address, { headers: { [KEY_HEADER]: key() } }).catch(() =>
    Promise.reject(noAnswer()),
  );
  if (!response.ok) throw refusalOf(response.status, await response.text());
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([await response.blob()], { type }));
  await new Promise((resolve) => reader.addEventListener("loadend", resolve));
  const picture = Object.assign(new Image(), { src: String(reader.result), alt: name, className: "picture" });
  await picture
    .decode()
    .catch(() => Promise.reject(new Refusal({ message: "this file can't be shown as an image" })));
  part.append(picture);
}

/**
 * @param {HTMLElement} part
 * @returns {Promise<string>} the reason why the text can't be edited, if there is one
 */
async function showText(part) {
  const query = new URLSearchParams({ path: part.dataset.viewer ?? "" });
  const { text, version, note } = await call("GET", `/api/v1/files/text?${query}`);
  if (text === null) return note;
  const form = the(HTMLFormElement, "form", part);
  const editor = the(HTMLTextAreaElement, "textarea", form);
  the(HTMLInputElement, "[name=version]", form).value = version ?? "";
  the(HTMLButtonElement, ".primary", form).hidden = editor.readOnly = version === null;
  editor.value = text;
  form.hidden = false;
  each("[data-if-script]", (link) => (link.hidden = !/^\s*#(!|SBATCH|PBS)/.test(text)));

  let saved = editor.value;
  form.addEventListener(SENT, (event) => (saved = /** @type {CustomEvent} */ (event).detail.content));
  addEventListener("beforeunload", (event) => editor.value !== saved && event.preventDefault());
  editor.addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey) || editor.readOnly) return;
    event.preventDefault();
    form.requestSubmit();
  });
  return note ?? "";
}

/** @param {HTMLElement} part */
export async function runViewer(part) {
  const note = the(HTMLElement, "[data-note]", part);
  const type = PICTURE_TYPES.get(part.dataset.name?.split(".").pop()?.toLowerCase() ?? "");
  try {
    if (type) await showPicture(part, type);
    else note.textContent = await showText(part);
  } catch (error) {
    note.replaceWith(make("p", "banner bad", ...prose(error instanceof Error ? error.message : "")));
  }
  each(".loading", (placeholder) => placeholder.remove(), part);
}
