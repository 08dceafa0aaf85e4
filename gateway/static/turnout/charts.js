// Draws the dashboard's charts with the Chart.js that Unfold ships.
"use strict";

(() => {
  const data = document.getElementById("chart-data");
  if (!data) return;
  const { labels, charts } = JSON.parse(data.textContent);
  // These read well on both light and dark, so switching needs no redraw.
  const colors = { primary: ["#14a89a", "#6366f1"], warn: ["#f59e0b"], bad: ["#ef4444"] };
  const ticks = { color: "#8b93a1", font: { size: 11 } };
  const number = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
  const formats = {
    count: number,
    ms: (value) => (value < 1000 ? `${number(value)} ms` : `${number(value / 1000)} s`),
    usd: (value) => `$${number(value)}`,
  };

  document.querySelectorAll(".t-chart canvas").forEach((canvas, index) => {
    const { series, unit, color } = charts[index];
    const datasets = Object.entries(series).map(([label, values], place) => {
      const shade = colors[color][place];
      return { label, data: values, backgroundColor: shade, borderColor: shade, borderRadius: 2, pointRadius: 1.5 };
    });
    new Chart(canvas, {
      type: unit === "ms" ? "line" : "bar",
      data: { labels, datasets },
      options: {
        animation: false,
        maintainAspectRatio: false,
        interaction: { mode: "index", intersect: false },
        elements: { line: { borderWidth: 2 } },
        plugins: {
          legend: { display: false },
          tooltip: {
            callbacks: {
              title: ([item]) => `${item.label} UTC`,
              label: (item) => `${item.dataset.label}: ${formats[unit](item.raw)}`,
            },
          },
        },
        scales: {
          x: { stacked: true, grid: { display: false }, ticks: { ...ticks, maxTicksLimit: 4, maxRotation: 0 } },
          y: {
            stacked: unit !== "ms",
            beginAtZero: true,
            border: { display: false },
            grid: { color: "#8b93a122" },
            ticks: { ...ticks, maxTicksLimit: 4, precision: unit === "usd" ? undefined : 0, callback: formats[unit] },
          },
        },
      },
    });
  });
})();
