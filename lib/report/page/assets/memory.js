"use strict";
// What the reader has chosen outlasts the reloads of a running job's page, if the browser allows.
function remember(name, value) {
  try {
    sessionStorage.setItem(location.pathname + name, JSON.stringify(value));
  } catch (refused) {}
}

function recall(name) {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname + name));
  } catch (refused) {
    return null;
  }
}

const all = (parent, selector) => Array.from(parent.querySelectorAll(selector));
