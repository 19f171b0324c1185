// Which machines of a fleet had a part in the run.

function remarkOn(host) {
  if (host.group === 0) return host.reason;
  return [
    host.suspect && [html("span", { class: "tag fault" }, "suspect"), " "],
    [
      host.first_other_bits !== "" && `differs from ${host.first_other_bits} on`,
      host.runs > 1 && `failed in ${host.failures} of ${host.runs} runs`,
    ].filter(Boolean).join("; "),
  ];
}

function hostsSection({ hosts, comparison }) {
  if (hosts.length === 0) return false;
  if (!comparison.each_host) {
    const names = [...new Set(hosts.map(({ host }) => host))];
    return section("hosts", "Hosts", html("p", {}, `It ran on ${names.join(", ")}.`));
  }
  const bits = (host) => code(BigInt(host.fingerprint).toString(16).padStart(16, "0"));
  const row = (host) => [
    host.gpu === undefined ? host.host : `${host.host} GPU ${host.gpu}`, host.kind,
    host.group > 0 && `group ${host.group}`, verdictName(host),
    host.group > 0 && bits(host), remarkOn(host),
  ];
  const headings = ["host", "kind", "like hosts", "verdict", "bits", "remark"];
  return section("hosts", "Hosts",
    hint("The rest of this report is from the first of them."),
    plainTable("Hosts", headings, hosts.map(row)));
}
