apiVersion: v1
kind: Service
metadata:
  name: zooparity
spec:
  selector:
    app.kubernetes.io/name: zooparity
  ports:
    - {name: grpc, port: 7460, targetPort: grpc}
    - {name: http, port: 7461, targetPort: http}
