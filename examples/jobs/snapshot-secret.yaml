apiVersion: v1
kind: Secret
metadata: { name: storage, namespace: shop }
stringData: { token: demo-token }
