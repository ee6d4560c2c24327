// The API key, and the dialog that asks for it.
import { byId } from "./dom.js";

// Servers behind one proxy share an origin, but not their keys.
const ITEM = `tensorpost key ${location.pathname}`;
const dialog = /** @type {HTMLDialogElement} */ (byId("key-dialog"));
const field = /** @type {HTMLInputElement} */ (byId("key-text"));

/** A browser that blocks storage throws at the mere mention of it. */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}

let key = storage()?.getItem(ITEM) ?? "";

export function currentKey() {
  return key;
}

/** @param {string} reason */
export function askForKey(reason) {
  if (dialog.open) return;
  byId("key-reason").textContent = reason;
  field.value = "";
  dialog.showModal();
}

/** @param {() => void} changed */
export function watchKey(changed) {
  const label = () => {
    byId("key").textContent = key ? "Key ✓" : "Key";
  };
  label();
  byId("key").addEventListener("click", () => askForKey("Only a server with keys needs one."));
  dialog.addEventListener("submit", ({ submitter }) => {
    const choice = submitter?.getAttribute("value");
    if (choice === "cancel") return;
    key = choice === "use" ? field.value.trim() : "";
    storage()?.setItem(ITEM, key);
    label();
    changed();
  });
}
