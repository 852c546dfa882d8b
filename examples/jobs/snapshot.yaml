apiVersion: storage.example.com/v1
kind: Volume
metadata: { name: data, namespace: shop, uid: v1 }
spec: { secretName: storage }
