apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-settings
  labels: { example.com/app: shop }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-orders
  labels: { example.com/app: shop, example.com/role: queue }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: blog-settings # another app's, so it stays
  labels: { example.com/app: blog }
