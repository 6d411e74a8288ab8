// Lists the gateway's boards.

/** @param {{boards: {id: string}[]}} listing */
function show({ boards }) {
  for (const { id } of boards) {
    const link = Object.assign(document.createElement("a"), { href: `watch/${id}`, textContent: id });
    document.getElementById("boards")?.appendChild(document.createElement("li")).append(link);
  }
}

fetch("v2/boards")
  .then((response) => response.json())
  .then(show);
