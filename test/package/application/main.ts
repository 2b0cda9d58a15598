import { useEverything } from './everything';

useEverything().catch((error) => {
  console.error(error);
  process.exit(1);
});
