const [button, status, lines] = document.querySelectorAll("button, p, pre");

async function ask(path) {
  const response = await fetch(path, { method: "POST" });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function prepare() {
  const place = await ask("session");
  return { ...place, ...(await import(`${place.url}/ui/callspan.js`)) };
}

const talk = () => makeCall().catch((error) => status.replaceChildren(error.message));
button.onclick = talk;

async function makeCall() {
  button.disabled = true; // A second click would start a call that nothing hangs up.
  const { app, user, session, Call } = await prepare().finally(() => {
    button.disabled = false;
  });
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
}
