// The connection to the station. It opens again by itself, and never repeats an answer.

const RETRY_MS = 500;

export function openSocket(path) {
  const address = new URL(path, location.href);
  address.protocol = address.protocol.replace("http", "ws");
  return new WebSocket(address);
}

export class Link {
  #browser = sessionStorage.browser ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  #socket;
  #clock = 0;
  #timer;
  #patience = 5000;
  #ended = false;

  constructor(handlers) {
    this.handlers = handlers;
    // The tab keeps its name through a reload, and with it the controls. The name is stored only
    // while the page is away, since a copy of a tab gets a copy of its storage.
    sessionStorage.removeItem("browser");
    addEventListener("pageshow", () => sessionStorage.removeItem("browser"));
    addEventListener("pagehide", () => {
      sessionStorage.browser = this.#browser;
      this.#drop();
    });
    this.#connect();
  }

  send(type, values = {}) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#socket.send(JSON.stringify({ type, clock: this.#clock, ...values }));
  }

  #connect() {
    this.#socket = openSocket(`controls/${this.#browser}`);
    this.#socket.onmessage = ({ data }) => this.#receive(data);
    this.#socket.onclose = () => this.#drop();
    this.#after(Math.max(this.#patience, 5000), () => this.#drop());
  }

  #receive(data) {
    if (data instanceof Blob) return this.handlers.pictures(data);
    const message = JSON.parse(data);
    if (message.problem) return this.handlers.problem(message.problem);
    this.#clock = message.clock;
    this.#patience = 1000 * message.silence;
    this.#ended = message.screen.kind === "ended";
    this.#after(this.#patience, () => this.#drop());
    // Nobody can press Stop on a hidden page, so it falls silent.
    if (!document.hidden) this.send("beat");
    this.handlers.state(message);
  }

  #drop() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    if (this.#ended) return;
    this.handlers.lost();
    this.#after(RETRY_MS, () => this.#connect());
    this.#checkSecret();
  }

  // A refused websocket does not say why, and a plain request does.
  async #checkSecret() {
    const reply = await fetch("parts.js", { signal: AbortSignal.timeout(2000) }).catch(() => null);
    if (reply?.status !== 403) return;
    this.#ended = true;
    this.#drop();
    this.handlers.restarted();
  }

  #after(milliseconds, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, milliseconds);
  }
}
