// Reads Gatun's own account of things into the log's form.

const since = (origin, time) => time && Date.parse(time) - origin;

const mapValues = (record, read) =>
  Object.fromEntries(Object.entries(record).map(([key, value]) => [key, read(value)]));

export async function readCounts(gatun) {
  return mapValues((await gatun.status()).providers, ({ counts }) => counts);
}

/** The counts, what each lane and publication waits for, and when each provider and publication should finish. */
export async function readOutlook({ gatun, origin, ids }) {
  const [{ providers }, { items }] = await Promise.all([
    gatun.status(),
    gatun.listPublications({ limit: 1000 }),
  ]);
  const names = new Map([...ids].map(([name, id]) => [id, name]));
  const reasonsOf = ({ lanes }) =>
    Object.fromEntries(
      Object.entries(lanes).flatMap(([lane, { waiting, waitingFor }]) =>
        waiting > 0 ? [[lane, waitingFor.reason]] : [],
      ),
    );
  return {
    counts: mapValues(providers, ({ counts }) => counts),
    lanes: mapValues(providers, reasonsOf),
    finishes: mapValues(providers, ({ estimatedFinishAt }) => since(origin, estimatedFinishAt)),
    publications: items.map(({ id, waitingFor, estimatedFinishAt }) => ({
      name: names.get(id),
      waitingFor,
      finishAt: since(origin, estimatedFinishAt),
    })),
  };
}

export async function readViews({ gatun, origin, ids: idsByName }, ids) {
  const names = new Map([...idsByName].map(([name, id]) => [id, name]));
  // The payload cannot name it, since that may have been erased.
  const nameOf = ({ publicationId, to }) => (publicationId ? `${names.get(publicationId)}.${to}` : to);
  const views = await Promise.all(ids.map((id) => gatun.get(id)));
  return views.map((view, index) => ({
    id: ids[index],
    name: view && nameOf(view),
    state: view?.state,
    cause: view?.cause,
    verdicts: view?.attempts.map(({ verdict }) => verdict),
    reason: view?.waitingFor?.reason,
    slotAt:
      view?.waitingFor?.reason === 'limit' && !view.waitingFor.quota
        ? since(origin, view.waitingFor.until)
        : undefined,
  }));
}

export async function listAll(gatun, query) {
  const listed = [];
  let cursor;
  do {
    const page = await gatun.listMessages({ ...query, limit: 100, cursor });
    listed.push(...page.items.map(({ id, provider, state }) => ({ id, provider, state })));
    cursor = page.next;
  } while (cursor);
  return listed;
}
