apiVersion: v1
kind: ConfigMap
metadata:
  name: reports
  namespace: shop
  labels: { example.com/kind: export }
