// Shows the station's screen, and sends what is pressed. The station keeps all the state.

import { keepAwake } from "./awake.js";
import { askForPictures, forgetRequest, showPictures } from "./cameras.js";
import { Link } from "./link.js";
import { $, button, dropDraft, element, hasDraft, keepDraft, saveDraft } from "./parts.js";
import { review } from "./review.js";

// A new screen's buttons wait this long, so that a second tap cannot press one.
const SETTLE_MS = 600;
// The second half of a double tap on Start, or a pedal's bounce, is not a Stop.
const BOUNCE_MS = 350;
// Success and Start take each other's place, and wait longer.
const SUCCESS_MS = 1200;
// After a rollout, Enter and Space may still be meant for Stop. They must first rest this long.
const LATE_KEY_MS = 1500;

let state, shown, settling, stopped;
let connected = false, settled = false, afterRollout = false, answeredAt = -Infinity, stopKeyAt = -Infinity;

const link = new Link({
  state(next) {
    const before = state;
    const fresh = next.screen.id !== before?.screen.id;
    const changed = !connected || next.holds !== before.holds;
    [state, connected] = [next, true];
    afterRollout ||= Boolean(next.screen.stop);
    if (fresh) showScreen();
    if (fresh || changed) settle();
    showContext();
    showClock();
    if (!before) reopenReview();
    // A Stop outlives a broken connection.
    if (stopped === state.screen.id) send("stop");
    askForPictures(link);
  },
  async pictures(blob) {
    await showPictures(blob);
    if (connected) askForPictures(link);
  },
  problem(text) {
    $("problem").textContent = text;
  },
  lost() {
    connected = false;
    forgetRequest();
    enable();
  },
  restarted() {
    $("restarted").hidden = false;
    enable();
  },
});

const send = (type, values) => link.send(type, { screen: state.screen.id, ...values });
const choices = () => [...$("choices").children];
const minutes = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

function showScreen() {
  const { screen } = state;
  document.body.dataset.kind = screen.kind;
  $("review").close();
  $("title").textContent = screen.title;
  $("advice").textContent = screen.advice;
  $("problem").textContent = "";
  $("overlay").hidden = !screen.matching;
  $("stop").hidden = !document.body.classList.toggle("stoppable", Boolean(screen.stop));
  $("stop").textContent = screen.stop;
  keepDraft($("text"), `text ${state.session ?? screen.id} ${screen.kind}`, screen.text);
  keepDraft($("score"), `score ${state.session} ${screen.replay}`, 50);
  $("step").scrollTop = 0;
  $("suggestions").replaceChildren(...screen.suggestions.map((text) => button(text, "small", () => write(text))));
  $("choices").replaceChildren(
    ...screen.choices.map((choice, index) => {
      const made = button(choice.label, choice.role, () => answer(index));
      if (choice.key) made.dataset.key = made.ariaKeyShortcuts = choice.key;
      return made;
    }),
  );
  document.activeElement.blur();
}

function showContext() {
  const context = JSON.stringify({ ...state, clock: 0 });
  if (context === shown) return;
  shown = context;
  $("heading").textContent = state.heading;
  $("task").textContent = state.task;
  $("setup").textContent = state.setup;
  $("notices").replaceChildren(...state.notices.map((text) => element("li", text)));
  const open = (rollout) => () => review(rollout, state, send);
  const name = ({ label, score }) => (score === null ? label : `${label} · ${Math.round(score)}`);
  const chips = state.played.map((each) => button(name(each), "small", open(each)));
  if (state.preference) {
    const preference = state.preference === "TIE" ? "A tie" : `${state.preference} did better`;
    chips.push(button(preference, "small", () => send("preference")));
  }
  $("played").replaceChildren(...chips);
  $("played").scrollLeft = $("played").scrollWidth;
  const last = state.played.find((each) => each.label === state.screen.replay);
  $("replay").hidden = !last;
  $("replay").textContent = last?.cameras.length ? "Replay, note" : "Add a note";
  $("replay").onclick = open(last);
  enable();
}

function showClock() {
  const times = state.began === null ? [] : [Math.max(state.clock - state.began, 0), state.limit];
  $("clock").textContent = times.filter((each) => each !== null).map(minutes).join(" of ");
}

function reopenReview() {
  const rollout = state.played.find(({ label }) => sessionStorage.review === `${state.screen.id} ${label}`);
  if (rollout) review(rollout, state, send);
}

function settle() {
  settled = false;
  clearTimeout(settling);
  settling = setTimeout(() => {
    settled = true;
    if (afterRollout && state.screen.choices.length && !state.screen.stop) [stopKeyAt, afterRollout] = [performance.now(), false];
    enable();
    // On a phone, the keyboard would cover the cameras.
    if (matchMedia("(pointer: fine)").matches) $("text").focus();
  }, afterRollout && ["running", "ready"].includes(state.screen.kind) ? SUCCESS_MS : SETTLE_MS);
  enable();
}

function enable() {
  $("lost").hidden = connected || !$("restarted").hidden;
  document.body.classList.toggle("lost", !connected);
  if (!state) return;
  const { screen, holds, handover } = state;
  const [running, scored] = [screen.kind === "running", hasDraft($("score"))];
  const asking = connected && screen.choices.length > 0;
  $("text").hidden = !(holds && screen.entry === "text");
  $("score").hidden = !(holds && screen.entry === "score");
  $("choices").hidden = $("suggestions").hidden = !holds;
  $("watching").hidden = holds || screen.kind === "ended";
  $("watching-text").textContent =
    handover === null ? "Another browser holds the controls." : `You get the controls in ${handover} s, unless the other browser keeps them.`;
  $("take").hidden = handover !== null;
  $("take").disabled = !connected || running;
  $("asked").hidden = !holds || handover === null;
  $("asked-text").textContent = `Another browser gets the controls in ${handover} s.`;
  for (const each of [...$("played").children, $("replay")]) each.disabled = !asking || running;
  screen.choices.forEach((choice, index) => {
    const slider = choice.reads && screen.entry === "score";
    choices()[index].disabled = !(asking && holds && settled) || (slider && !scored);
    if (slider) choices()[index].textContent = scored ? `Score ${$("score").value}` : "Slide to score";
  });
}

function answer(choice) {
  answeredAt = performance.now();
  send("answer", { choice, text: $(state.screen.entry ?? "text").value });
  dropDraft($("score"));
}

function stop() {
  if (performance.now() < answeredAt + BOUNCE_MS) return;
  stopped = state.screen.id;
  send("stop");
}

function write(text) {
  $("text").value = text;
  saveDraft($("text"));
}

function slide(value) {
  $("score").value = value;
  saveDraft($("score"));
  enable();
}

function onKey(event) {
  if (!state || $("review").open || event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const { key, target } = event;
  const typing = target === $("text");
  const presses = (key === "Enter" && !event.shiftKey) || (key === " " && !typing);
  const step = { ArrowLeft: -1, ArrowUp: -1, PageUp: -1, ArrowRight: 1, ArrowDown: 1, PageDown: 1 }[key];
  if (state.screen.stop && (presses || key === "Escape")) {
    // A pedal that is held down repeats its key.
    if (!event.repeat) stop();
  } else if (presses && target === document.body && performance.now() < stopKeyAt + LATE_KEY_MS && !hasDraft($("score"))) {
    stopKeyAt = performance.now();
  } else if (presses) {
    const pressed = target.matches("button") ? target : $("choices").querySelector(".main");
    if (!event.repeat) pressed?.click();
  } else if (typing || event.repeat) {
    return;
  } else if (step && !target.matches("input")) {
    const usable = choices().filter((each) => !each.disabled);
    const place = usable.indexOf(target);
    usable.at((place < 0 ? Math.min(step, 0) : place + step) % usable.length)?.focus();
  } else if (state.screen.entry === "score" && /^\d$/.test(key)) {
    slide(10 * key);
  } else {
    return choices().find((each) => each.dataset.key === key.toLowerCase())?.click();
  }
  event.preventDefault();
}

// On the way down, which is a tenth of a second sooner than a click.
$("stop").onpointerdown = $("stop").onclick = stop;
for (const type of ["take", "give", "keep"]) $(type).onclick = () => send(type);
$("score").oninput = $("score").onpointerup = () => slide($("score").value);
addEventListener("keydown", onKey);
for (const name of ["click", "keydown", "visibilitychange"]) document.addEventListener(name, keepAwake);
keepAwake();
