// What does a learner see after a reload? The lesson that was open, with each widget's figure.
{
  // JupyterLite drops `?path=` from the address, so it is put back before the app reads it.
  const url = new URL(location);
  const lesson = url.searchParams.get("path") || sessionStorage[url.pathname] || "FIRST_LESSON";
  url.searchParams.set("path", lesson);
  history.replaceState(null, "", url);
  addEventListener("pagehide", () => {
    sessionStorage[url.pathname] = window.jupyterapp?.shell.currentWidget?.context?.path || lesson;
  });

  // There is no server here to call `keep_figures` before a save.
  const keepFigures = (model) => {
    for (const output of model.content.cells.flatMap((cell) => cell.outputs || [])) {
      if (output.data?.["image/svg+xml"]) delete output.data["application/vnd.jupyter.widget-view+json"];
    }
    return model;
  };
  const waiting = setInterval(() => {
    const contents = window.jupyterapp?.serviceManager.contents;
    if (!contents) return;
    clearInterval(waiting);
    const save = contents.save.bind(contents);
    contents.save = (path, model) => save(path, model.content?.cells ? keepFigures(structuredClone(model)) : model);
  }, 100);
}
