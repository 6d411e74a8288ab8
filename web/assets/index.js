// Lists the gateway's boards.

/** @param {{boards: {id: string, title: string}[]}} listing */
function show({ boards }) {
  for (const { id, title } of boards) {
    const link = Object.assign(document.createElement("a"), { href: `watch/${id}`, textContent: title });
    document.getElementById("boards")?.appendChild(document.createElement("li")).append(link);
  }
}

fetch("v2/boards")
  .then((response) => response.json())
  .then(show);
