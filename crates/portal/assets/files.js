// Uploads files one after another, and shows the progress of each. An upload can be cancelled.

import { call, key, KEY_HEADER, Refusal, refusalOf, noAnswer } from "./api.js";
import { make, the } from "./dom.js";
import { refresh } from "./live.js";
import { prose } from "./messages.js";

/**
 * Uploads one file. This uses XMLHttpRequest, because `fetch` cannot tell how much it has sent.
 * @param {File} file
 * @param {string} address
 * @param {HTMLProgressElement} progress
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
function put(file, address, progress, signal) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address);
    request.setRequestHeader(KEY_HEADER, key());
    request.upload.addEventListener(
      "progress",
      ({ loaded, total }) => (progress.value = loaded / (total || 1)),
    );
    request.addEventListener("load", () =>
      request.status === 200 ? resolve() : reject(refusalOf(request.status, request.responseText)),
    );
    request.addEventListener("error", () => reject(noAnswer()));
    request.addEventListener("abort", () => reject(signal.reason));
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}

/** @param {HTMLElement} folder */
export function runUploads(folder) {
  const chooser = the(HTMLInputElement, "input[type=file]");
  let queue = Promise.resolve();
  let waiting = 0;

  /**
   * @param {File} file
   * @param {HTMLProgressElement} progress
   * @param {AbortSignal} signal
   */
  async function save(file, progress, signal) {
    if (file.size > Number(folder.dataset.largest))
      throw new Refusal({ message: "the file is too large to upload", hint: "copy it with rsync or scp" });
    const path = folder.dataset.folder ?? "";
    // The page's list can't tell, since it leaves out hidden files and may be out of date.
    const { entries } = await call("GET", `/api/v1/files?${new URLSearchParams({ path, name: file.name })}`);
    const replace = entries.length > 0;
    signal.throwIfAborted();
    if (entries[0]?.is_folder) throw new Refusal({ message: "a folder with this name already exists" });
    const loss = entries[0]?.is_link
      ? "The symbolic link will be replaced with a regular file."
      : "The current contents of the file will be lost.";
    if (replace && !confirm(`Replace ${file.name}? ${loss}`)) return;
    const query = new URLSearchParams({ path: `${path}/${file.name}`, replace: String(replace) });
    await put(file, `/api/v1/files/content?${query}`, progress, signal);
  }

  /**
   * @param {File} file
   * @param {boolean} isFolder
   */
  function upload(file, isFolder) {
    const progress = Object.assign(document.createElement("progress"), { value: 0, ariaLabel: file.name });
    const cancel = Object.assign(make("button", "small", "Cancel"), { ariaLabel: `Cancel ${file.name}` });
    const row = make("li", "", make("div", "", file.name), progress, cancel);
    const controller = new AbortController();
    cancel.addEventListener("click", () => {
      controller.abort();
      row.remove();
    });
    the(HTMLElement, "#uploads").append(row);
    waiting++;
    queue = queue.then(async () => {
      try {
        if (isFolder)
          throw new Refusal({
            message: "a folder can't be uploaded",
            hint: "create the folder here, open it, and then drop the files",
          });
        await save(file, progress, controller.signal);
        row.remove();
      } catch (error) {
        progress.replaceWith(make("p", "banner bad", ...prose(error instanceof Error ? error.message : "")));
        Object.assign(cancel, { textContent: "Dismiss", ariaLabel: null });
      }
      if (--waiting === 0) await refresh();
    });
  }

  the(HTMLElement, "[data-choose]").addEventListener("click", () => chooser.click());
  chooser.addEventListener("change", () => {
    for (const file of chooser.files ?? []) upload(file, false);
    chooser.value = "";
  });
  for (const name of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(name, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dropping", name === "dragover");
      const dropped = name === "drop" ? [...(event.dataTransfer?.items ?? [])] : [];
      const files = dropped.map((item) => ({ file: item.getAsFile(), entry: item.webkitGetAsEntry() }));
      for (const { file, entry } of files) if (file) upload(file, entry?.isDirectory ?? false);
    });
  }
  addEventListener("beforeunload", (event) => waiting > 0 && event.preventDefault());
}
