// The theme searches in a Worker, which a page on the disk may not start. Its own stand-in for one comes from the
// network, and is left out when a script with this file's name is there.
(() => {
  const QUERY = 2; // the type of the theme's message

  class FrameWorker extends EventTarget {
    constructor(url) {
      super();
      const frame = Object.assign(document.createElement("iframe"), { hidden: true });
      document.body.append(frame);
      this.inside = frame.contentWindow;
      this.inside.postMessage = (data) => this.dispatchEvent(new MessageEvent("message", { data }));
      const script = Object.assign(this.inside.document.createElement("script"), { src: url });
      this.loaded = new Promise((resolve) => script.addEventListener("load", resolve));
      this.inside.document.head.append(script);
    }

    postMessage(data) {
      this.loaded.then(() => this.inside.dispatchEvent(new MessageEvent("message", { data })));
    }
  }

  window.Worker = class extends (location.protocol === "file:" ? FrameWorker : Worker) {
    postMessage(message) {
      // To the search, the dashes of a flag would mean "without", and `rl.` is only the usual name of the package.
      const data = message.type === QUERY ? message.data.replace(/(^|\s)(-+|rl\.)/g, "$1") : message.data;
      super.postMessage({ ...message, data });
    }
  };
})();
