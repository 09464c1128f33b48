// Node reads its resident size from /proc/self, which only a check's first process may open.
// Vitest hangs if that throws, so other processes report their peak instead.
try {
  process.memoryUsage.rss();
} catch {
  const rss = () => process.resourceUsage().maxRSS * 1024;
  process.memoryUsage = () => {
    const heap = require("v8").getHeapStatistics();
    return {
      rss: rss(),
      heapTotal: heap.total_heap_size,
      heapUsed: heap.used_heap_size,
      external: heap.external_memory,
      arrayBuffers: 0,
    };
  };
  process.memoryUsage.rss = rss;
}
