// Reads the fields of a form, and fills them in.

import { Refusal } from "./api.js";
import { each } from "./dom.js";
import { prose } from "./messages.js";

const MAX_FILE_BYTES = 2 << 20;
/** The only times that a browser's picker can hold. It knows neither "now" nor an offset from UTC. */
const PLAIN_TIME = /^(\d{4}-\d\d-\d\dT\d\d:\d\d)?$/;

/**
 * Returns a file's bytes in base64. They are not decoded, since only the server can tell their encoding.
 * @param {File} file
 */
async function inBase64(file) {
  if (file.size > MAX_FILE_BYTES)
    throw new Refusal({ message: `${file.name} is larger than the limit of 2M` });
  const bytes = new Uint8Array(await file.arrayBuffer());
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

/**
 * Returns the fields as the API takes them. A field with `data-lines` is a list, and an empty field with
 * `data-if-empty` sets the flag of that name. A field with `data-if-changed` is left out while it has the
 * value that it was given, since a browser may have altered that.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [submitter]
 */
export async function fieldsOf(form, submitter) {
  /** @type {Record<string, string | string[]>} */
  const fields = {};
  for (const [name, value] of new FormData(form, submitter)) {
    fields[name] = value instanceof File ? await inBase64(value) : value;
  }
  for (const field of form.elements) {
    if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)) continue;
    if ("lines" in field.dataset)
      fields[field.name] = field.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
    if (field.dataset.ifChanged === field.value) delete fields[field.name];
    if (field.dataset.ifEmpty && !field.value.trim()) fields[field.dataset.ifEmpty] = "true";
  }
  each("textarea[name=key]", refusePrivateKey, form);
  return fields;
}

/**
 * Refuses a private key. The server would refuse the key too, but it must not even be sent.
 * @param {HTMLElement} field
 */
function refusePrivateKey(field) {
  if (!(field instanceof HTMLTextAreaElement && /PRIVATE KEY|PuTTY-User-Key-File/.test(field.value))) return;
  field.value = "";
  throw new Refusal({
    message: "THAT IS A PRIVATE KEY. Never show it to anyone. Nothing was sent",
    hint: "paste the public key: the file that ends in .pub, or the top box in PuTTYgen",
  });
}

/**
 * Gives each named field its value. A value for which the form has no field is passed over.
 * @param {HTMLFormElement} form
 * @param {Record<string, string>} values
 */
export function setFields(form, values) {
  for (const [name, value] of Object.entries(values)) {
    const field = form.elements.namedItem(name);
    if (field instanceof HTMLInputElement && field.type === "checkbox") {
      field.checked = value === "true";
    } else if (field instanceof HTMLSelectElement) {
      if (![...field.options].some((option) => option.value === value))
        field.add(Object.assign(new Option(value, value), { className: "added" }));
      field.value = value;
    } else if (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) {
      if ("time" in field.dataset)
        field.setAttribute("type", PLAIN_TIME.test(value) ? "datetime-local" : "text");
      field.value = value;
      if ("ifChanged" in field.dataset) field.dataset.ifChanged = field.value;
      if (value) field.closest("details")?.toggleAttribute("open", true);
    }
  }
}

/**
 * Puts the fields of an answer into the elements whose `data-field` names them.
 * @param {HTMLFormElement} form
 * @param {Record<string, any>} answer
 */
export function showAnswer(form, answer) {
  each(
    "[data-field]",
    (place) => {
      const text = [answer[place.dataset.field ?? ""] ?? ""].flat().join("\n");
      if (place instanceof HTMLInputElement) place.value = text;
      else if (place instanceof HTMLPreElement || !text) place.textContent = text;
      else place.replaceChildren(...prose(text, form));
    },
    form,
  );
}
