import { handler, Rejected, workflow } from 'gatun';
import { drain } from 'gatun/testing';
import { expect, test } from 'vitest';
import { onEachStore } from '../support/stores.js';
import { deployment } from './support.js';

const USERS = ['ann', 'bob', 'cat'];

/** Runs `serve` for each user. The first user's check fails until the run has ended. */
async function failedLoop(store, serve, { users = USERS, together, raise } = {}) {
  let broken = true;
  const charged = [];
  const check = (user) => {
    if (broken && user === users[0]) throw new Rejected('No.');
  };
  const charge = (user) => charged.push(user) && `receipt of ${user}`;
  const loop = workflow(async (ctx) => {
    const errors = [];
    const one = (user) =>
      serve(ctx, user, { check: () => check(user), charge: () => charge(user) }).catch((error) => {
        errors.push(error);
      });
    const receipts = together ? await Promise.all(users.map(one)) : [];
    if (!together) for (const user of users) receipts.push(await one(user));
    if (errors.length > 0) throw raise?.(errors) ?? new AggregateError(errors);
    return receipts;
  });
  const providers = {
    next: handler(() => charged.length),
    check: handler(({ payload }) => check(payload.user)),
    charge: handler(({ payload }) => charge(payload.user)),
  };
  const { gatun } = await deployment(store, { providers, workflows: { loop } });
  const run = await gatun.startRun('loop');
  await drain(gatun);
  expect(await gatun.getRun(run.id)).toMatchObject({
    state: 'failed',
    error: expect.stringContaining('No.'),
  });
  broken = false;
  return { gatun, run, charged };
}

const inSteps =
  (nameOf) =>
  async (ctx, user, { check, charge }) => {
    await ctx.step(nameOf('check', user), check);
    return ctx.step(nameOf('charge', user), charge);
  };
const ownNames = inSteps((name, user) => `${name} ${user}`);
const sharedNames = inSteps((name) => name);

const inCalls = (refOf) => async (ctx, user) => {
  await ctx.call('check', { payload: { user, ref: refOf(ctx) } });
  return ctx.call('charge', { payload: { user } });
};

const callThenStep = async (ctx, user, { charge }) => {
  await ctx.call('check', { payload: { user } });
  return ctx.step('charge', charge);
};

const withNumber = async (ctx, user) => {
  await ctx.call('check', { payload: { user } });
  return ctx.call('charge', { payload: { user, number: await ctx.call('next', {}) } });
};

const afterSleep = async (ctx, user, { check, charge }) => {
  await ctx.step(`check ${user}`, check);
  await ctx.sleep('1s');
  return ctx.step('charge', charge);
};

onEachStore((store) => {
  test.each([
    ['steps with names of their own', ownNames],
    ['one step for each item', (ctx, _, { check, charge }) => ctx.step('serve', () => check() ?? charge())],
    ['calls', inCalls(() => 1)],
    ['branches that end at their failure', sharedNames, { together: true }],
  ])('a retry serves just the item that failed, in a loop of %s', async (_, serve, options) => {
    const { gatun, run, charged } = await failedLoop(store, serve, options);
    await gatun.retryRun(run.id);
    await drain(gatun);
    expect(await run.result()).toEqual(USERS.map((user) => `receipt of ${user}`));
    expect(charged).toEqual(['bob', 'cat', 'ann']);
  });

  test.each([
    ['steps that share names', sharedNames, {}, 'one step "check" for another'],
    ['them, that throws its first error', sharedNames, { raise: ([first]) => first }, 'step "check"'],
    ['branches that sleep', afterSleep, { together: true }, 'step "charge"'],
    ['calls that hold a uuid', inCalls((ctx) => ctx.uuid()), {}, 'ctx.uuid()'],
    [
      'them, that throws its first error',
      inCalls((ctx) => ctx.uuid()),
      { raise: ([first]) => first },
      'ctx.uuid()',
    ],
    ['calls that hold the time', inCalls((ctx) => ctx.now()), {}, 'ctx.now()'],
    ['calls that are equal', withNumber, {}, 'one call "next" for another'],
    [
      'a call and a step, that throws its first error',
      callThenStep,
      { raise: ([first]) => first },
      'step "charge"',
    ],
  ])('a retry that could mix up the items is refused, in a loop of %s', async (_, serve, options, cause) => {
    const { gatun, run, charged } = await failedLoop(store, serve, options);
    await expect(gatun.retryRun(run.id)).rejects.toMatchObject({
      code: 'conflict',
      message: expect.stringContaining(cause),
    });
    await drain(gatun);
    expect([(await gatun.getRun(run.id)).state, charged]).toEqual(['failed', ['bob', 'cat']]);
  });

  test('a name that turns out to be shared only after the retry parks the run, and repeats nothing', async () => {
    const { gatun, run, charged } = await failedLoop(store, callThenStep, { users: ['ann', 'bob'] });
    for (const _ of ['the failed run', 'the parked one']) {
      await gatun.retryRun(run.id);
      await drain(gatun);
      expect(await gatun.getRun(run.id)).toMatchObject({
        state: 'parked',
        error: expect.stringContaining('step "charge" more often'),
      });
    }
    expect(charged).toEqual(['bob']);
  });

  test('a safe run that is parked for its count repeats no step, and goes on when forced', async () => {
    const log = [];
    const batches = workflow(async (ctx) => {
      for (const name of ['ann', 'bob']) {
        const work = () => (log.push(name) === 1 ? Promise.reject(new Error('No.')) : undefined);
        const error = await ctx.step(name, work).catch((each) => each);
        await ctx.step('checkpoint', () => {});
        if (error) throw new AggregateError([error]);
      }
    });
    const { gatun, clock } = await deployment(store, { workflows: { batches } });
    const run = await gatun.startRun('batches');
    await drain(gatun);
    await gatun.retryRun(run.id);
    await clock.advance('25m');
    expect((await gatun.getRun(run.id)).state).toBe('parked');
    await gatun.retryRun(run.id, { force: true });
    await run.result();
    expect(log).toEqual(['ann', 'ann', 'bob']);
  });
});
