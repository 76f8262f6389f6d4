export const $ = (id) => document.getElementById(id);

export function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

export function button(label, className, onclick) {
  return Object.assign(element("button", label, className), { onclick });
}

// What is typed or slid is kept in the tab under `key`, so that a reload does not lose it.
export function keepDraft(field, key, initial) {
  field.value = sessionStorage.getItem(key) ?? initial;
  field.dataset.draft = key;
}

export const saveDraft = (field) => sessionStorage.setItem(field.dataset.draft, field.value);
export const hasDraft = (field) => sessionStorage.getItem(field.dataset.draft) !== null;
export const dropDraft = (field) => sessionStorage.removeItem(field.dataset.draft);

addEventListener("input", ({ target }) => target.dataset.draft && saveDraft(target), true);
