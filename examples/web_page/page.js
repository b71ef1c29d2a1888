const [button, status, lines] = document.querySelectorAll("button, p, pre");
const ask = async (path) => (await fetch(path, { method: "POST" })).json();

button.onclick = async function talk() {
  const { url, app, user, session } = await ask("session");
  const { Call } = await import(`${url}/ui/callspan.js`);
  const token = async () => (await ask(`session/${session}/token`)).token;

  const call = new Call({ app, user, session, token });
  call.on("state", (state) => status.replaceChildren(state));
  call.on("transcript", (all) => {
    lines.textContent = all.map((line) => `${line.speaker}: ${line.text}`).join("\n");
  });
  call.on("close", (error) => {
    status.textContent = error?.message ?? "Goodbye";
    Object.assign(button, { textContent: "Talk", onclick: talk });
  });
  Object.assign(button, { textContent: "Hang up", onclick: () => call.hangUp() });
  await call.start();
};
