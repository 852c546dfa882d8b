kind: Config
current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters:
- name: k
  cluster: {server: "HTTPS://me:pw@cluster.invalid/p/?q", proxy-url: "socks5://proxy.invalid", certificate-authority-data: LS0tLS1FTkQgWA==}
users:
- name: u
  user: {token: t, tokenFile: f, as: me, as-uid: "1", as-groups: [g], as-user-extra: {a/b: [c]}}
