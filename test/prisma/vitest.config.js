import base from '../../vitest.config.js';

export default { test: { ...base.test, include: ['test/prisma/prisma.check.js'] } };
