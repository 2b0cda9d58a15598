export default {
  serverExternalPackages: process.env.EXTERNAL ? ['gatun'] : [],
  // Otherwise Next.js looks up its own releases on the internet.
  experimental: { agentUpgrade: false },
  agentRules: false,
};
