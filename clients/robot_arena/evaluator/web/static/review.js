// A finished rollout: its videos, its note, and changing its score or running it again.

import { openSocket } from "./link.js";
import { $, button, dropDraft, hasDraft, keepDraft } from "./parts.js";

let socket;

export function review(rollout, state, send) {
  const change = (type, field, text = field?.value) => {
    $("review").close();
    if (field) dropDraft(field);
    send(type, { label: rollout.label, text });
  };
  // A reload opens it again.
  sessionStorage.review = `${state.screen.id} ${rollout.label}`;
  const facts = [`Policy ${rollout.label}`, rollout.seconds && `${rollout.seconds.toFixed(1)} s`, rollout.failure];
  $("review-title").textContent = facts.filter(Boolean).join(" · ");
  $("changes").hidden = !(state.holds && rollout.amendable);
  $("rescore").hidden = rollout.score === null;
  $("rescore").onclick = () => change("rescore");
  $("mark").hidden = !(rollout.score === 100 && rollout.cameras.length);
  $("mark").onclick = () => change("mark", null, $("video").currentTime.toFixed(2));
  keepDraft($("note"), `note ${state.session} ${rollout.label}`, rollout.note ?? "");
  $("noting").open = Boolean($("note").value) || !rollout.cameras.length;
  $("save-note").onclick = () => change("note", $("note"));
  keepDraft($("spoiled"), `spoiled ${state.session} ${rollout.label}`, "");
  $("spoiling").open = hasDraft($("spoiled"));
  $("again").onclick = () => ($("spoiled").value.trim() ? change("again", $("spoiled")) : $("spoiled").focus());
  const cameras = rollout.cameras.length > 1 ? rollout.cameras : [];
  $("video-cameras").replaceChildren(...cameras.map((name) => button(name, "small", () => play(rollout.label, name))));
  $("video").hidden = !rollout.cameras.length;
  $("review").showModal();
  if (rollout.cameras.length) play(rollout.label, rollout.cameras[0]);
}

function play(label, camera) {
  unload();
  for (const each of $("video-cameras").children) each.ariaPressed = each.textContent === camera;
  socket = openSocket(`videos/${label}/${encodeURIComponent(camera)}`);
  socket.onmessage = ({ data }) => ($("video").src = URL.createObjectURL(new Blob([data], { type: "video/mp4" })));
  socket.onclose = () => ($("no-video").hidden = $("video").hasAttribute("src"));
}

function unload() {
  if (socket) {
    socket.onmessage = socket.onclose = null;
    socket.close();
  }
  const address = $("video").src;
  $("video").removeAttribute("src");
  $("video").load();
  URL.revokeObjectURL(address);
  $("no-video").hidden = true;
}

function showMoment() {
  $("mark").textContent = `Mark success: ${$("video").currentTime.toFixed(1)}\u00a0s`;
  $("mark").disabled = !$("video").currentTime;
}

$("video").ontimeupdate = $("video").onloadstart = showMoment;
showMoment();
$("close").onclick = () => $("review").close();
$("review").onclose = () => {
  if ($("review").open) return;
  sessionStorage.removeItem("review");
  unload();
};
