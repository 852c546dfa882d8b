apiVersion: v1
kind: Secret
metadata: { name: exports, namespace: finlua }
stringData: { token: not-a-real-token }
