// The views of games. A notebook mounts them through anywidget; a page without a kernel uses `mountStatic`.
// All text enters the page as text nodes or attributes, never as HTML.

const SVG_TAGS = ["svg", "path", "polyline", "text"];
const MENU_NAMES = ["experiment", "listener", "speaker", "context", "order"]; // the fields of a game's key

function create(tag, properties = {}, ...children) {
  const node = SVG_TAGS.includes(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

const createButton = (label, onclick) => create("button", { type: "button", onclick }, label);
const createRow = (...children) => create("div", { class: "rg-row" }, ...children);
const createNote = (text) => create("p", { class: "rg-note" }, text);
const formatSigned = (value, digits) => (Number(value.toFixed(digits)) < 0 ? "" : "+") + Number(value.toFixed(digits)).toFixed(digits);
const tint = (value, scale) => `background: rgba(${value > 0 ? "43,140,214" : "230,120,0"}, ${Math.min(Math.abs(value) / scale, 0.6)})`;

function createSelect(label, onchange) {
  const select = create("select", { "aria-label": label, onchange: () => onchange(select.value) });
  return [create("label", {}, `${label} `, select), select];
}

function fillSelect(select, options, selected) {
  select.replaceChildren(...options.map(([value, label]) => create("option", { value }, label)));
  select.value = selected;
}

function createTable(rows) {
  const createCells = ([heading, ...cells]) => [create("th", {}, heading), cells.map((cell) => (cell instanceof Node ? cell : create("td", {}, cell)))];
  return create("div", { class: "rg-scroll", tabindex: 0 }, create("table", {}, rows.map((row) => create("tr", {}, createCells(row)))));
}

function update(model, values) {
  for (const [name, value] of Object.entries(values)) model.set(name, value);
  model.save_changes();
}

function drawExchange(game, stepNumber, pictures) {
  const step = game.steps[Math.min(stepNumber, game.steps.length) - 1];
  const caption = game.captions[step.caption];
  const images = game.images.map((id, index) =>
    create("div", { class: index === step.target && "rg-target" },
      create("img", { src: pictures[id], alt: `image ${game.labels[index]}: ${game.categories[index]}` }),
      create("div", {}, create("b", {}, game.labels[index]), ` ${game.unknown[step.listener][index] ? "unknown" : "known"}, ${step.probs[index].toFixed(2)}`),
      create("div", { class: "rg-bar" }, create("div", { style: `width: ${100 * step.probs[index]}%` })),
      index === step.target && create("div", {}, create("b", {}, "◎ target"), ` (${game.categories[index]})`),
      index === step.choice && create("div", {}, create("b", {}, "☛ choice")),
      step.memory.includes(index) && create("div", {}, "◆ in memory")));
  const words = step.changes?.map(([word, kind]) => [kind === "same" ? word : create(kind === "new" ? "ins" : "del", {}, word), " "]);
  return create("div", { class: "rg-exchange" },
    create("h4", {}, `${game.speaker} to ${step.listener}`),
    create("p", {}, `Turn ${step.turn}, step ${stepNumber}: `, create("b", {}, step.choice === step.target ? "✓ right" : "✗ wrong")),
    create("div", { class: "rg-images" }, images),
    create("p", { class: "rg-caption" }, `“${caption}”`),
    words && create("p", { class: "rg-note rg-changes" }, `Since turn ${step.previous_turn}: `, words));
}

function drawBelief({ symbols, belief, labels, separator }) {
  const width = separator ? 80 : 11, right = 14 + width * symbols.length, getX = (index) => 14 + width * (index + 0.5);
  const curves = labels.map((label, image) => {
    const pen = { fill: "none", "stroke-width": 2, stroke: ["#2b8cd6", "#e67800", "#009E73", "#CC79A7"][image], "stroke-dasharray": ["none", "6 3", "2 2", "8 2 2 2"][image] };
    return [
      create("polyline", { ...pen, points: belief.map((row, index) => `${getX(index)},${110 - 100 * row[image]}`).join(" ") }),
      create("path", { ...pen, d: `M${right + 6} ${16 * image + 12}h24` }),
      create("text", { x: right + 34, y: 16 * image + 16 }, image ? label : `${label} (target)`),
    ];
  });
  return create("div", { class: "rg-scroll", tabindex: 0 },
    create("svg", { width: right + 116, height: 135, role: "img", "aria-label": "the belief in each image, along the caption" },
      create("text", { x: 0, y: 14 }, "1"), create("text", { x: 0, y: 114 }, "0"),
      create("path", { d: `M14 10V110H${right}`, fill: "none", stroke: "#888" }), curves,
      symbols.map((symbol, index) => create("text", { x: getX(index), y: 128, "text-anchor": "middle" }, symbol))));
}

function drawExplanation(explanation) {
  const { symbols, shifts, alternatives, separator, listener } = explanation;
  const slider = create("input", { type: "range", min: 1, max: symbols.length, value: shifts.indexOf(Math.max(...shifts)) + 1 });
  const letters = create("div", { class: "rg-letters" }), table = create("div", { class: "rg-runners" });
  slider.oninput = () => {
    const position = slider.valueAsNumber, options = alternatives[position - 1];
    letters.replaceChildren(...symbols.flatMap((symbol, index) => [index ? separator : "",
      create("span", { class: `${shifts[index] > 0.1 ? "rg-raised" : ""} ${index + 1 === position ? "rg-at" : ""}`, style: tint(shifts[index], 3), title: `${formatSigned(shifts[index], 2)} nats` }, symbol)]));
    table.replaceChildren(create("h4", {}, `The alternatives at position ${position}`), createTable([
      ["symbol", ...options.map(([symbol]) => (symbol === " " ? "space" : symbol))],
      ["literal, S0", ...options.map((option) => option[1].toFixed(3))],
      ["pragmatic, S1", ...options.map((option) => option[2].toFixed(3))]]));
  };
  slider.oninput();
  return create("div", { class: "rg-why" }, letters,
    createNote("Blue and underlined: RSA made the symbol likelier than the literal speaker did. Orange: less likely. $ ends the caption."),
    createRow(create("label", {}, "position ", slider)), table,
    create("h4", {}, "The Speaker's belief about which image is meant, after each symbol"), drawBelief(explanation),
    listener && [
      create("h4", {}, "What swayed the Listener"),
      create("p", {}, `The Listener would choose ${listener.choice}. This is each word's pull toward the target and away from ${listener.distractor}.`),
      createTable([
        ["word", ...listener.words.map((word, index) => word + (listener.known[index] ? "" : " (never heard)"))],
        ["nats", ...listener.margins.map((margin) => create("td", { style: tint(margin, 5) }, formatSigned(margin, 1)))]]),
    ]);
}

function mountInspector(model, root) {
  const keys = model.get("game_keys"), labels = model.get("labels"), getLabel = (value) => String(Object.hasOwn(labels, value) ? labels[value] : value);
  const getKey = () => keys[model.get("selection").game];
  const select = (values) => update(model, { selection: { ...model.get("selection"), ...values } });
  const listMatches = (level) => keys.filter((key) => key.slice(0, level).every((value, n) => value === getKey()[n]));
  const menus = MENU_NAMES.map((name, level) => createSelect(name, (value) => {
    // Of the games that have this value, take the one that keeps the most of the later menus.
    const countKept = (key) => key.reduce((count, field, n) => 2 * count + (field === getKey()[n]), 0);
    const matches = listMatches(level).filter((key) => String(key[level]) === value);
    select({ game: keys.indexOf(matches.reduce((best, key) => (countKept(key) > countKept(best) ? key : best))) });
  }));
  const [besideLabel, besideMenu] = createSelect("beside", (beside) => select({ beside }));
  const slider = create("input", { type: "range", min: 1, "aria-label": "step", oninput: () => select({ step: slider.valueAsNumber }) });
  const move = (offset) => select({ step: Math.max(1, Math.min(Number(slider.max), slider.valueAsNumber + offset)) });
  const panels = create("div", { class: "rg-panels", "aria-live": "polite" }), details = create("div");
  const examples = Object.entries(model.get("examples")).map(([name, example]) => createButton(name, () => (example ? select(example) : model.send({ name }))));
  root.append(createRow(menus.map(([label]) => label), besideLabel),
    createRow(createButton("Previous", () => move(-1)), createButton("Next", () => move(1)), create("label", {}, "step ", slider)),
    createRow(examples), panels, details);
  root.onkeydown = (event) => {
    const offset = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (offset && event.target.matches("button, .rg")) move(offset);
  };
  const draw = () => {
    const { game, beside, step } = model.get("selection"), { games, pictures, explanations } = model.get("content");
    menus.forEach(([, menu], level) => fillSelect(menu, [...new Set(listMatches(level).map((key) => key[level]))].map((value) => [value, getLabel(value)]), getKey()[level]));
    const others = keys.filter((key) => key.every((value, n) => (value === getKey()[n]) !== (n === 2)));
    const other = others.find((key) => key[2] === beside);
    fillSelect(besideMenu, [...others.map((key) => [key[2], getLabel(key[2])]), ["", "nobody"]], other ? beside : "");
    if (!games[game]) return; // the kernel is about to send it
    slider.max = games[game].steps.length;
    slider.value = step;
    panels.replaceChildren(...[games[game], games[keys.indexOf(other)]].filter(Boolean).map((shown) => drawExchange(shown, slider.valueAsNumber, pictures)));
    const explanation = explanations?.[`${game}/${slider.value}`];
    details.replaceChildren(...(explanation ? [create("h4", {}, "Why this caption"), drawExplanation(explanation)] : []));
  };
  model.on("change:selection", draw);
  model.on("change:content", draw);
  draw();
}

function mountWhy(model, root) {
  const setAlpha = (alpha) => Number.isFinite(alpha) && update(model, { alpha: Math.max(0, Math.min(alpha, 10000)) });
  const alpha = create("input", { type: "number", min: 0, step: "any", oninput: () => setAlpha(alpha.valueAsNumber) });
  const heading = create("p"), boxes = createRow(), controls = createRow(create("label", {}, "α ", alpha), boxes), page = create("div");
  root.append(createRow(createButton("Explain the inspector's exchange", () => model.send({}))), heading, controls, page);
  const drawControls = () => {
    const { text, images } = model.get("exchange");
    heading.textContent = text;
    controls.style.display = images.length ? "" : "none";
    boxes.replaceChildren(...images.map(({ label, is_target }, index) => {
      const onchange = () => update(model, { memory: [...boxes.querySelectorAll("input")].flatMap((box, n) => (box.checked && !box.disabled ? [n] : [])) });
      const box = create("input", { type: "checkbox", disabled: is_target, checked: is_target || model.get("memory").includes(index), onchange });
      return create("label", {}, box, ` ${label} ${is_target ? "is the target" : "in memory"}`);
    }));
  };
  const drawPage = () => page.replaceChildren(model.get("explanation") ? drawExplanation(model.get("explanation")) : "");
  const drawAlpha = () => document.activeElement === alpha || (alpha.value = model.get("alpha")); // never while it is typed
  for (const [name, draw] of [["exchange", drawControls], ["explanation", drawPage], ["alpha", drawAlpha]]) {
    model.on(`change:${name}`, draw);
    draw();
  }
}

function mountPlay(model, root) {
  const [partnerLabel, partnerMenu] = createSelect("you", (partner) => update(model, { partner }));
  const [contextLabel, contextMenu] = createSelect("context", (index) => update(model, { context_index: Number(index) }));
  // Each answer names its exchange, so the kernel ignores a second answer to the same one.
  const answer = (value) => model.send({ action: "answer", value, exchange_id: model.get("prompt").exchange_id });
  const input = create("input", { type: "text", size: 50, "aria-label": "your caption", placeholder: "your caption" });
  const say = () => input.value && (answer(input.value), (input.value = ""));
  input.onkeydown = (event) => event.key === "Enter" && !event.isComposing && say();
  const speech = createRow(input, createButton("Say it", say)), page = create("div", { class: "rg-prompt" }), feedback = create("div", { role: "status" });
  root.append(createRow(partnerLabel, contextLabel, createButton("New game", () => model.send({ action: "start" }))), page, speech, feedback);
  root.onkeydown = (event) => {
    if (/^[1-4]$/.test(event.key) && !event.repeat && event.target.matches("button, .rg") && model.get("prompt").caption != null) answer(Number(event.key) - 1);
  };
  const draw = () => {
    const prompt = model.get("prompt"), isListening = prompt.caption != null, hadFocus = page.contains(document.activeElement);
    fillSelect(partnerMenu, model.get("partners"), model.get("partner"));
    fillSelect(contextMenu, model.get("context_labels").map((label, index) => [index, label]), model.get("context_index"));
    speech.style.display = prompt.target == null ? "none" : "";
    const images = prompt.images.map(({ picture, note }, index) => {
      const content = [create("img", { src: picture, alt: `image ${index + 1}` }), create("div", {}, create("b", {}, index + 1), index === prompt.target && " ◎ describe this one"), create("div", {}, note)];
      const onclick = (event) => event.detail < 2 && answer(index); // the second click of a double click is no answer
      return isListening ? create("button", { type: "button", "aria-label": `Image ${index + 1}`, onclick }, content) : create("div", { class: index === prompt.target && "rg-target" }, content);
    });
    page.replaceChildren(create("h4", {}, prompt.heading), create("div", { class: "rg-images" }, images),
      isListening ? create("div", {}, create("p", { class: "rg-caption" }, `The Speaker says: “${prompt.caption}”`), createNote("Click a picture, or press 1 to 4.")) : "");
    feedback.replaceChildren(create("p", {}, prompt.feedback),
      prompt.error ? create("p", { class: "rg-error", role: "alert" }, `${prompt.error} `, createButton("Save again", () => model.send({ action: "save" }))) : "");
    if (hadFocus) root.focus({ preventScroll: true });
  };
  model.on("change:prompt", draw);
  draw();
}

function render({ model, el }) {
  // The attribute keeps JupyterLab's own shortcuts, such as 1 for a heading, away from this element.
  const root = create("div", { class: "rg", tabindex: 0, "data-lm-suppress-shortcuts": "true" });
  el.append(root);
  ({ inspector: mountInspector, why: mountWhy, play: mountPlay })[model.get("view_name")](model, root);
}

export function mountStatic(el, state) {
  const listeners = new EventTarget();
  const set = (name, value) => ((state[name] = value), listeners.dispatchEvent(new Event(`change:${name}`)));
  render({ el, model: { get: (name) => state[name], set, on: (name, callback) => listeners.addEventListener(name, callback), save_changes() {} } });
}

export default { render };
