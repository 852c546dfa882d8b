apiVersion: v1
kind: Service
metadata:
  name: web
  labels:
    dns: managed
spec:
  ports:
    - port: 80
