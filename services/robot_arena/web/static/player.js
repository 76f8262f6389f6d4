// One set of controls for the videos of each session. Without this file each keeps its own.

const DRIFT_SECONDS = 0.25;

function minutes(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function connect(player, videos) {
  const [button, slider, clock, speed] = ["button", "input", "output", "select"].map((name) =>
    player.querySelector(name),
  );
  let playing = false;

  const loaded = () => videos.filter((video) => !video.error && video.duration > 0);
  // Episodes differ in length. The longest keeps the time, and the other rests on its last frame.
  const longest = () => loaded().sort((one, other) => other.duration - one.duration)[0];

  function align() {
    const leader = longest();
    if (!leader) return;
    const now = leader.currentTime;
    // On a slow network one video comes first, and must not run ahead alone.
    const waiting = videos.some((video) => !video.error && !video.duration);
    if (leader.ended && !waiting) playing = false;
    for (const video of loaded()) {
      const due = Math.min(now, video.duration);
      if (!video.seeking && Math.abs(video.currentTime - due) > DRIFT_SECONDS * speed.value) {
        video.currentTime = due;
      }
      video.playbackRate = speed.value;
      if (!playing || waiting) video.pause();
      // A pause that overtakes play() rejects it, which is no fault.
      else if (video.paused && !video.ended && now < video.duration) video.play().catch(() => {});
    }
    button.textContent = `${playing ? "Pause" : "Play"}${["", "", " both"][videos.length] ?? " all"}`;
    slider.max = leader.duration.toFixed(1);
    slider.value = now;
    clock.value = `${minutes(now)} / ${minutes(leader.duration)}`;
    slider.setAttribute("aria-valuetext", clock.value);
  }

  function seek(seconds) {
    for (const video of loaded()) video.currentTime = Math.min(seconds, video.duration);
    align();
  }

  function toggle() {
    playing = !playing;
    if (playing && longest()?.ended) seek(0);
    else align();
  }

  function explain(video) {
    video.hidden = true;
    video.nextElementSibling.hidden = false;
  }

  button.addEventListener("click", toggle);
  slider.addEventListener("input", () => seek(Number(slider.value)));
  speed.addEventListener("change", align);
  for (const video of videos) {
    video.controls = false;
    video.addEventListener("click", toggle);
    video.addEventListener("error", () => explain(video));
    for (const name of ["durationchange", "timeupdate", "ended", "error"]) {
      video.addEventListener(name, align);
    }
    if (video.error) explain(video);
  }
  player.hidden = false;
  // A citation in a report leads straight to the evidence.
  playing = location.hash === "#play" && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  align();
}

function connectNewPlayers() {
  for (const player of document.querySelectorAll(".player[hidden]")) {
    const videos = [...player.closest("section").querySelectorAll(".stage video")];
    if (videos.length) connect(player, videos);
  }
}

connectNewPlayers();
addEventListener("refreshed", connectNewPlayers);
