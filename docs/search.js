// The theme's search runs in a worker. This mends the queries that go in and the results that come out.
let wanted = "";

// The search takes a leading dash for "without", so `--html` would find nothing. The query is
// parsed twice on its way, so an option's dashes are escaped twice.
const escapeOptions = (query) =>
  query.replace(/(?<!\S)--\w[\w-]*/g, (option) => option.replaceAll("-", String.raw`\\\-`));
const post = Worker.prototype.postMessage;
Worker.prototype.postMessage = function (message, ...rest) {
  if (typeof message?.data === "string") {
    wanted = message.data.trim().toLowerCase();
    message = { ...message, data: escapeOptions(message.data) };
  }
  post.call(this, message, ...rest);
};

// The search favours rare words, so `top_confusions` would hide `confusion`. A heading that is
// the whole query goes first on its page, and that page goes first.
const markup = /\s\s<code>.*|<.*?>/g; // tags, and the labels after a name, such as "property"
const exact = (section) => section.title.replace(markup, "").toLowerCase() === wanted;
const read = Object.getOwnPropertyDescriptor(MessageEvent.prototype, "data").get;
Object.defineProperty(MessageEvent.prototype, "data", {
  get() {
    const message = read.call(this), pages = message?.data?.items ?? [];
    for (const sections of pages) sections.sort((a, b) => exact(b) - exact(a));
    pages.sort((a, b) => exact(b[0]) - exact(a[0]));
    return message;
  },
});
