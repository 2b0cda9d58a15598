import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '@prisma/client';
import { describe, onTestFinished } from 'vitest';
import { lendingTests, nestWith } from '../storage/lending.js';
import { postgresUrl } from '../support/components.js';

const connect = (extend, nest) => () => {
  const root = extend(new PrismaClient({ adapter: new PrismaPg({ connectionString: postgresUrl, max: 1 }) }));
  onTestFinished(() => root.$disconnect());
  return { root, transact: (work) => root.$transaction(work, { timeout: 30_000 }), nest };
};

describe('a transaction of Prisma', () =>
  lendingTests(
    connect(
      (client) => client,
      (outer, work) => outer.$transaction(work),
    ),
  ));

describe('a transaction of an extended Prisma client', () =>
  lendingTests(
    connect(
      (client) => client.$extends({}),
      nestWith((outer, text) => outer.$executeRawUnsafe(text)),
    ),
  ));
