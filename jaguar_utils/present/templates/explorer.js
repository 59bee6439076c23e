;(async (data) => {
  const root = document.getElementById(data.root);
  const [pane, count, menu, grid] = [".plot", ".count", "select", ".thumbnails"].map((part) => root.querySelector(part));
  const [view] = await Bokeh.embed.embed_item(data.plot, pane);
  const source = view.model.document.get_model_by_name("photos");
  const { identity, name, colour } = source.data;
  const everyone = data.thumbnails.map((_, index) => index);
  const place = new Map(data.identities.map((text, index) => [text, index]));

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children); // a string becomes text, never markup
    return made;
  }

  const cards = everyone.map((index) => {
    const image = element("img", { loading: "lazy", alt: "", src: data.thumbnails[index] });
    image.style.borderColor = colour[index];
    const label = [element("b", {}, identity[index]), element("span", {}, name[index])];
    return element("div", { className: "photo" }, image, ...label);
  });

  function show() {
    const selected = Array.from(source.selected.indices);
    const chosen = selected.length ? selected : [...everyone]; // Reset selects nothing, and the plot then shows all
    chosen.sort((one, other) => place.get(identity[one]) - place.get(identity[other]) || one - other);
    grid.replaceChildren(...chosen.map((index) => cards[index]));
    grid.scrollTop = 0;
    count.textContent = `${chosen.length.toLocaleString("en")} of ${cards.length.toLocaleString("en")} photos`;
    menu.value = selected.length ? "lasso" : "all";
  }

  function choose(value) {
    source.selected.indices = everyone.filter((index) => value === "all" || place.get(identity[index]) === Number(value));
    menu.value = value;
  }

  menu.append(...data.identities.map((text, index) => new Option(text, index)));
  menu.addEventListener("change", () => choose(menu.value));
  source.selected.properties.indices.change.connect(show);
  choose("all");
})({{ data | tojson }});
